//! What all commands share: the policy lookup, formats, colour, help and exit statuses.

use std::{fs, io};

use crate::support::{POLICY, Project, Run};

#[test]
fn the_policy_is_the_flag_or_the_variable_or_the_nearest_file() {
    let project = Project::new();
    fs::create_dir_all(project.path("a/b")).unwrap();
    let pending = |arguments: &[&str], variable: &str| {
        let mut command = project.command(&["pending"]);
        Run::of(
            command.args(arguments).current_dir(project.path("a/b")).env("SHANI_POLICY", variable),
        )
    };

    pending(&[], "").exits(0);
    pending(&[], "variable.toml").exits(2).says("variable.toml");
    pending(&["--policy", "flag.toml"], "variable.toml").exits(2).says("flag.toml");
    Project::empty().shani(&["pending"]).exits(2).says("shani init");
}

#[test]
fn an_invalid_policy_is_an_error_with_its_line() {
    let project = Project::with_policy("\nmax_dsl = 3\n");
    let run = project.shani(&["pending"]).exits(2).says("shani.toml:2").says("max_dsal");
    assert!(run.stdout.is_empty() && !run.stderr.contains("Trying again"), "{run:#?}");

    project.write("shani.toml", format!("\u{feff}{}", POLICY.replace('\n', "\r\n")));
    project.shani(&["pending"]).exits(0);
}

#[test]
fn a_corrupt_store_is_an_error() {
    let project = Project::new();
    fs::create_dir(project.path(".shani")).unwrap();
    project.write(".shani/store.sqlite", "not a database, ".repeat(500));
    for command in [&["pending"][..], &["halt"], &["audit", "log"], &["audit", "verify"]] {
        project.shani(command).exits(2).says(".shani");
    }
}

#[test]
fn a_format_that_the_command_lacks_is_refused_before_it_acts() {
    let project = Project::empty();
    project.shani(&["init", "--format", "markdown"]).exits(2).says("only `shani diff`");
    assert!(!project.path("shani.toml").exists());
}

#[test]
fn colour_is_left_out_of_pipes_and_under_no_color() {
    let project = Project::new();
    let has_colour = |variables: &[(&str, &str)]| {
        let run = Run::of(project.command(&["halt"]).envs(variables.iter().copied()));
        run.exits(0).stdout.contains('\x1b')
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    let project = Project::new();
    drop(project.gate());
    project.write("empty.jsonl", "");
    for (arguments, status) in [
        (&["pending"][..], 0),
        (&["audit", "log"], 0),
        (&["audit", "log", "--format", "json"], 0),
        (&["audit", "export"], 0),
        (&["completions", "bash"], 0),
        (&["audit", "verify", "--file", "empty.jsonl"], 1),
    ] {
        let (_, closed) = io::pipe().unwrap();
        assert_eq!(Run::of(project.command(arguments).stdout(closed)).exits(status).stderr, "");
    }
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let project = Project::empty();
    let (mut unvisited, mut visited) = (vec![Vec::<String>::new()], 0);
    while let Some(path) = unvisited.pop() {
        let help = Run::of(project.command(&[]).args(&path).arg("--help")).exits(0).stdout;
        assert!(path.is_empty() || help.contains("Example"), "{path:?}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        let names = names.filter(|name| *name != "help");
        unvisited.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
        visited += 1;
    }
    assert!(visited > 20, "{visited}");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Project::empty().shani(&["completions", shell]).exits(0).says("approve").says("lift");
    }
    Project::empty().shani(&["completions", "csh"]).exits(2);
}
