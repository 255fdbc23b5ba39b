//! A Cargo project outside the checkout that depends on it.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

pub struct Project(tempfile::TempDir);

impl Project {
    /// A workspace whose one package, `app`, is in `folder`.
    pub fn new(folder: &str) -> Self {
        let (project, shani) = (Self(tempfile::tempdir().unwrap()), env!("CARGO_MANIFEST_DIR"));
        project
            .write("Cargo.toml", &format!("[workspace]\nresolver = '3'\nmembers = ['{folder}']"));
        project.write(
            &format!("{folder}/Cargo.toml"),
            &format!(
                "[package]\nname = 'app'\nedition = '2024'\n\
                 [dependencies]\nshani = {{ path = {shani:?}, default-features = false }}"
            ),
        );
        project
            .write("Cargo.lock", &fs::read_to_string(Path::new(shani).join("Cargo.lock")).unwrap());
        project
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Runs `cargo check`, with `SHANI_POLICY` as given.
    pub fn check(&self, policy: Option<&str>) -> Output {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--offline", "--quiet", "--color=never", "--target-dir"]);
        // Kept between runs, so that the dependencies are built once.
        cargo.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside")).current_dir(&self.0);
        cargo
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_INCREMENTAL", "0")
            .env_remove("SHANI_POLICY");
        cargo.envs(policy.map(|path| ("SHANI_POLICY", path))).output().unwrap()
    }
}
