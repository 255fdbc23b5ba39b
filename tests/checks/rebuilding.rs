use crate::project::Project;

const SOURCE: &str = r#"
    #[shani::governed(blast_radius = "significant")]
    pub fn resize_pool() -> Result<(), shani::Error> { Ok(()) }
"#;

fn grant(level: u8) -> String {
    format!("[agents.ops]\ngranted_dsal = {level}\n")
}

/// The compiler's complaint, or `None` if the project compiles.
fn complaint(project: &Project, policy: Option<&str>) -> Option<String> {
    let output = project.check(policy);
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn editing_only_the_policy_changes_whether_the_crate_compiles() {
    for folder in [".", "crates/app"] {
        let project = Project::new(folder);
        project.write(&format!("{folder}/src/lib.rs"), SOURCE);
        project.write("shani.toml", &grant(2));
        assert_eq!(complaint(&project, None), None);

        project.write("shani.toml", &grant(1));
        let error = complaint(&project, None).expect("the grant is too low");
        for part in ["`resize_pool` can never be authorized", "shani.toml:2", "granted_dsal = 2"] {
            assert!(error.contains(part), "{error}");
        }

        project.write("shani.toml", &grant(2));
        assert_eq!(complaint(&project, None), None);

        project.write("strict.toml", &grant(0));
        let error = complaint(&project, Some("strict.toml")).expect("the variable comes first");
        assert!(error.contains("strict.toml:2"), "{error}");
    }
}
