//! Across real processes and real kills: the record comes first, and nothing runs twice.

use std::{thread, time::Duration};

use shani::{DenialCode, Error, audit::Status, governed};

use crate::support::*;

fn hang_if_child() {
    if Home::as_child().is_some() {
        thread::sleep(Duration::from_secs(600));
    }
}

#[test]
fn after_a_kill_one_of_four_racing_processes_spends_the_approval() {
    if let Some(home) = Home::as_child() {
        let agent = home.gate().agent("ops").unwrap();
        let result = agent.in_scope(|| refund(&home, 1, 20));
        return assert!(matches!(result, Ok(()) | Err(Error::Pending { .. })), "{result:?}");
    }
    let home = Home::new(OPS);
    let (waiting, operator) = (home.spawn(), home.operator());
    eventually(|| operator.pending().unwrap().len() == 1);
    waiting.kill();
    operator.approve(operator.pending().unwrap()[0].id, "").unwrap();

    home.write_policy(&format!("wait = '0s'\n{OPS}"));
    [(); 4].map(|()| home.spawn()).into_iter().for_each(Process::succeeds);
    assert_eq!(home.effects(), ["refund 1 20"]);
    assert_eq!(operator.pending().unwrap().len(), 1);
    home.log().verify().unwrap();
}

#[test]
fn processes_that_start_together_share_one_store_and_one_key() {
    if let Some(home) = Home::as_child() {
        return home.agent().in_scope(|| (0..50).for_each(|_| restart(&home, "web").unwrap()));
    }
    let home = Home::new(OPS);
    [(); 6].map(|()| home.spawn()).into_iter().for_each(Process::succeeds);
    assert_eq!((home.count(Status::Created), home.count(Status::Completed)), (1, 300));
    assert_eq!(home.count(Status::Requested), 0, "a call that is running is not in doubt");
    home.log().verify().unwrap();
}

#[test]
fn a_request_that_runs_out_while_nothing_runs_is_audited_as_expired() {
    if let Some(home) = Home::as_child() {
        let agent = home.agent();
        pending(agent.in_scope(|| refund(&home, 1, 20)));
        home.edit_policy(agent.gate(), &format!("approval_timeout = '2s'\n{OPS}"));
        pending(agent.in_scope(|| refund(&home, 2, 20)));
        home.effect("asked");
        return hang_if_child();
    }
    let home = Home::new(OPS);
    let child = home.spawn();
    eventually(|| !home.effects().is_empty());
    child.kill();
    eventually(|| home.operator().pending().unwrap().len() == 1);

    home.write_policy(OPS);
    let agent = home.agent();
    assert_eq!(home.count(Status::Expired), 1);
    home.operator().approve(home.operator().pending().unwrap()[0].id, "").unwrap();
    agent.in_scope(|| refund(&home, 1, 20)).unwrap();
}

#[governed(blast_radius = "limited", skip(home))]
fn migrate(home: &Home) -> Result<(), Error> {
    assert_eq!(home.count(Status::Authorized), home.effects().len() + 1, "the record comes first");
    home.effect("migrate");
    hang_if_child();
    Ok(())
}

#[test]
fn a_call_killed_in_its_body_is_in_doubt_and_its_repeat_asks_a_person() {
    if let Some(home) = Home::as_child() {
        return home.agent().in_scope(|| migrate(&home)).unwrap();
    }
    let home = Home::new(OPS);
    // This gate is open before the kill, so it has to notice for itself.
    let (bystander, child) = (home.agent(), home.spawn());
    eventually(|| !home.effects().is_empty());
    assert_eq!(home.count(Status::InDoubt), 0);
    child.kill();
    assert_eq!(home.count(Status::InDoubt), 1);

    let request = pending(bystander.in_scope(|| migrate(&home)));
    let restarted = home.agent();
    assert_eq!(pending(restarted.in_scope(|| migrate(&home))), request);
    let shown = home.operator().request(request).unwrap();
    assert!(shown.to_string().contains("is in doubt"), "{shown}");
    assert_eq!((home.effects().len(), home.count(Status::InDoubt)), (1, 1));

    home.operator().approve(request, "it had not finished").unwrap();
    restarted.in_scope(|| migrate(&home).and_then(|()| migrate(&home))).unwrap();
    assert_eq!((home.effects().len(), home.count(Status::Completed)), (3, 2));
    home.log().verify().unwrap();
}

#[test]
fn an_idempotent_call_in_doubt_just_runs_again() {
    #[governed(blast_radius = "limited", idempotent, skip(home))]
    fn converge(home: &Home) -> Result<(), Error> {
        home.effect("converge");
        hang_if_child();
        Ok(())
    }

    if let Some(home) = Home::as_child() {
        return home.agent().in_scope(|| converge(&home)).unwrap();
    }
    let home = Home::new(&format!("durability = 'process'\n{OPS}"));
    let child = home.spawn();
    eventually(|| !home.effects().is_empty());
    child.kill();
    home.agent().in_scope(|| converge(&home)).unwrap();
    assert_eq!((home.effects().len(), home.count(Status::InDoubt)), (2, 1));
    home.log().verify().unwrap();
}

#[test]
fn an_installed_agent_is_the_only_one() {
    let Some(home) = Home::as_child() else {
        let home = Home::new(&format!("{OPS}[agents.intern]\ngranted_dsal = 0"));
        home.spawn().succeeds();
        return assert_eq!(home.effects(), ["restart web"]);
    };
    let gate = home.gate();
    let intern = gate.agent("intern").unwrap();
    gate.install("ops").unwrap();
    thread::scope(|scope| scope.spawn(|| restart(&home, "web")).join().unwrap()).unwrap();
    denied(gate.agent("intern"), DenialCode::WrongAgent);
    denied(intern.in_scope(|| restart(&home, "db")), DenialCode::WrongAgent);
    assert_says(gate.install("ops"), "installed already");
}
