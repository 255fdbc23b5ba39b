//! Durable runs whose processes are killed. The child is this binary, running the same test.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use shani::{
    Agent, Authority, Error, governed,
    graph::{
        Cause, Context, END, Graph, RunStatus, RunsError, StateGraph, Status, fan_out, route, with,
    },
};

use crate::support::{Trail, TrailUpdate, agent_in, single};

const FOLDER: &str = "SHANI_TEST_CHILD_FOLDER";
const RUN: &str = "SHANI_TEST_CHILD_RUN";
const ROUNDS: u32 = 3;

/// Appends a line that outlives the process: the effect, and who allowed it.
fn effect(folder: &Path, what: &str) {
    let by_policy = shani::current_ado().unwrap().authority == [Authority::Policy];
    let line = format!("{what} {}\n", if by_policy { "policy" } else { "person" });
    thread::sleep(Duration::from_micros(300));
    let file = fs::File::options().create(true).append(true).open(folder.join("effects"));
    file.unwrap().write_all(line.as_bytes()).unwrap();
    thread::sleep(Duration::from_micros(300));
}

#[governed(blast_radius = "limited", skip(folder), replay)]
async fn reserve(folder: &Path, what: &str) -> Result<String, Error> {
    effect(folder, what);
    Ok(what.to_owned())
}

/// Its result is not recorded.
#[governed(blast_radius = "limited", skip(folder))]
fn pay(folder: &Path, what: &str) -> Result<String, Error> {
    effect(folder, what);
    Ok(what.to_owned())
}

#[governed(blast_radius = "significant", skip(folder))]
async fn ship(folder: &Path, what: &str) -> Result<(), Error> {
    effect(folder, what);
    Ok(())
}

fn orders(folder: &Path) -> Graph<Trail> {
    let name = |state: &Trail, cx: &Context, tool: &str| {
        format!("{}/{}/{tool}{}", cx.run_id(), state.count, cx.item::<&str>().unwrap_or_default())
    };
    let first = move |folder: &PathBuf, state: &Trail, cx: &Context| {
        let (folder, names) =
            (folder.clone(), ["reserve", "pay"].map(|tool| name(state, cx, tool)));
        async move {
            let done = [reserve(&folder, &names[0]).await?, pay(&folder, &names[1])?];
            Ok::<_, Error>(TrailUpdate::default().visits(done))
        }
    };
    let last = move |folder: &PathBuf, state: &Trail, cx: &Context| {
        let (folder, what, count) = (folder.clone(), name(state, cx, "ship"), state.count + 1);
        async move {
            ship(&folder, &what).await.map(|()| TrailUpdate::default().visits([what]).count(count))
        }
    };
    StateGraph::new()
        .add_node("plan", |_: &Trail| ())
        .add_node("order", with(folder.to_owned(), first))
        .add_node("ship", with(folder.to_owned(), last))
        .set_entry_point("plan")
        .add_conditional_edges("plan", fan_out("order", |_| ["-a", "-b"]))
        .add_join(["order"], "ship")
        .add_conditional_edges(
            "ship",
            route(["plan", END], |s: &Trail, _| if s.count < ROUNDS { "plan" } else { END }),
        )
        .compile()
        .unwrap()
}

fn approve_all(agent: &Agent) {
    let approvals = agent.gate().approvals();
    for request in approvals.list().unwrap() {
        approvals.approve(request.id, "dana", "").unwrap();
    }
}

/// Starts or resumes a run, and sees it through with a person who approves everything.
async fn see_through(agent: &Agent, app: &Graph<Trail>, id: &str) -> Trail {
    let agent = agent.wait(Duration::ZERO);
    let mut run = match agent.scope(app.invoke_durable(id, Trail::default())).await {
        Err(error) if matches!(error.cause(), Cause::Store(RunsError::Exists(_))) => {
            agent.scope(app.resume(id)).await
        }
        started => started,
    }
    .unwrap();
    while run.status() == Status::Waiting {
        approve_all(&agent);
        run = agent.scope(run.resume()).await.unwrap();
    }
    assert_eq!(run.status(), Status::Finished);
    run.into_state()
}

/// Runs a test of this module as a child, and kills it this long after it says that it is ready.
fn kill_after(test: &str, folder: &Path, run: &str, delay: Duration) {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", &format!("crashes::{test}"), "--nocapture"])
        .env(FOLDER, folder)
        .env(RUN, run);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("ready")), "the child failed");
    thread::sleep(delay);
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert_ne!(status.code(), Some(101), "the child panicked");
}

fn effects(folder: &Path) -> String {
    fs::read_to_string(folder.join("effects")).unwrap()
}

#[tokio::test]
async fn two_hundred_kills_repeat_no_effect_unasked_and_lose_none() {
    if let (Some(folder), Ok(run)) = (env::var_os(FOLDER), env::var(RUN)) {
        let (agent, app) = (agent_in(folder.as_ref()), orders(folder.as_ref()));
        println!("ready");
        see_through(&agent, &app, &run).await;
        return;
    }
    let (mut random, mut kills, mut runs, mut doubts) =
        (TestRng::deterministic_rng(RngAlgorithm::ChaCha), 0, 0, 0);
    while kills < 200 {
        let folder = tempfile::tempdir().unwrap();
        let (folder, agent) = (folder.path(), agent_in(folder.path()));
        // An undisturbed run sets the scale, so that kills spread over a run on any machine.
        let (app, start) = (orders(folder), Instant::now());
        let undisturbed = see_through(&agent, &app, "calm").await;
        let mut scale = start.elapsed() / 3;

        let status = || agent.gate().runs().get("wild").map(|run| run.status).ok();
        while status() != Some(RunStatus::Finished) {
            let delay = scale.mul_f64(f64::from(random.next_u32()) / f64::from(u32::MAX));
            kill_after(
                "two_hundred_kills_repeat_no_effect_unasked_and_lose_none",
                folder,
                "wild",
                delay,
            );
            kills += u32::from(status() == Some(RunStatus::Interrupted));
            scale = scale.mul_f64(1.02);
        }

        let state = see_through(&agent, &app, "wild").await;
        assert_eq!(state.visits.join(" "), undisturbed.visits.join(" ").replace("calm", "wild"));
        let (effects, mut by) = (effects(folder), BTreeMap::<_, Vec<_>>::new());
        for (what, authority) in effects.lines().filter_map(|line| line.split_once(' ')) {
            by.entry(what).or_default().push(authority);
        }
        assert!(
            state.visits.iter().all(|what| by.contains_key(what.as_str())),
            "one is lost: {effects}"
        );
        assert!(
            by.values().all(|by| by[1..].iter().all(|&by| by == "person")),
            "one is repeated: {effects}"
        );
        // Each approval runs one call, so a repeat also needs a request that told of the doubt.
        let told = |it: &shani::audit::Action| {
            matches!(it.status.as_str(), "REQUESTED" | "REOPENED") && it.detail.is_some()
        };
        let log = crate::support::log(agent.gate());
        for tool in ["reserve", "pay", "ship"] {
            let repeats: usize =
                by.iter().filter(|(what, _)| what.contains(tool)).map(|(_, by)| by.len() - 1).sum();
            assert!(
                repeats <= log.iter().filter(|it| it.step == tool && told(it)).count(),
                "{effects}"
            );
            doubts += repeats;
        }
        runs += 1;
    }
    println!("{kills} kills in {runs} runs; a person allowed {doubts} repeats");
    assert!(doubts > 0, "no kill fell inside an effect");
}

#[tokio::test]
async fn a_replayed_call_and_an_approved_one_each_run_once_across_a_kill() {
    async fn node(folder: &Arc<Path>, _: &Trail) -> Result<TrailUpdate, Error> {
        let drained = reserve(folder, "drain").await?;
        let restarted = ship(folder, "restart").await;
        if env::var_os(FOLDER).is_some() {
            println!("ready");
            std::future::pending::<()>().await;
        }
        restarted.map(|()| TrailUpdate::default().visits([drained]))
    }
    let app = |folder: &Path| single(with(Arc::from(folder), node)).compile().unwrap();
    if let Some(folder) = env::var_os(FOLDER) {
        see_through(&agent_in(folder.as_ref()), &app(folder.as_ref()), "run").await;
    }
    let folder = tempfile::tempdir().unwrap();
    let test = "a_replayed_call_and_an_approved_one_each_run_once_across_a_kill";
    kill_after(test, folder.path(), "run", Duration::ZERO);

    let agent = agent_in(folder.path());
    approve_all(&agent);
    let run = agent.scope(app(folder.path()).resume("run")).await.unwrap();
    assert_eq!((run.status(), &run.state().visits[..]), (Status::Finished, &["drain".into()][..]));
    assert_eq!(effects(folder.path()), "drain policy\nrestart person\n");
}
