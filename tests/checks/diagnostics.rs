use std::{fs, path::Path};

#[test]
fn each_clash_with_the_policy_is_one_compile_error() {
    // `policy = ".."` starts from the manifest's folder, which here is trybuild's own project.
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tests/trybuild/shani/policies");
    fs::create_dir_all(&project).unwrap();
    for policy in fs::read_dir("tests/checks/policies").unwrap().map(Result::unwrap) {
        fs::copy(policy.path(), project.join(policy.file_name())).unwrap();
    }
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/checks/ui/*.rs");
    cases.pass("tests/checks/pass/*.rs");
}
