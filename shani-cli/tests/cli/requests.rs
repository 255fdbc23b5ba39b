//! `pending`, `show`, `approve` and `deny`.

use crate::support::Project;

#[test]
fn a_new_project_has_nothing_pending() {
    let project = Project::new();
    project.shani(&["pending"]).exits(0).says("No request is waiting.");
    project.shani(&["approve", "3f9a"]).exits(2).says("there is no open or recent request `3f9a`");
}
