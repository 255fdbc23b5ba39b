//! The terminal channel, in a process whose input and screen are files in its home.

use std::fs;

use shani::audit::Status;

use crate::support::*;

#[test]
fn a_yes_counts_only_for_the_terms_that_were_on_the_screen() {
    let policy = format!("channels.terminal = true\n{OPS}");
    let Some(home) = Home::as_child() else {
        let home = Home::new(&policy);
        let wiring = format!("cd {:?} && mkfifo input && exec 0<>input 2>screen", home.path);
        return home.spawn_after(&wiring).succeeds();
    };
    let screen = || fs::read_to_string(home.path.join("screen")).unwrap();
    let answer_prompt = |number| {
        eventually(|| screen().matches("Approve?").count() == number);
        fs::write(home.path.join("input"), "y\n").unwrap();
    };
    let agent = home.agent();
    let call = || agent.in_scope(|| refund(&home, 1, 20));
    pending(call());
    eventually(|| screen().contains("Approve?"));

    home.edit_policy(agent.gate(), &format!("{policy}[[rules]]\nname = 'all'\nmin_dsal = 3"));
    pending(call());
    answer_prompt(1);
    eventually(|| screen().contains("has changed since it was shown"));
    pending(call());

    answer_prompt(2);
    eventually(|| home.count(Status::Approved) == 1);
    call().unwrap();
}
