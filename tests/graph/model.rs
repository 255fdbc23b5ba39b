//! Random graphs, against models that are too simple to share the executor's mistakes.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use shani::{
    TrustScoreTracker,
    graph::{
        Cause, Context, END, Fault, StateGraph, Status, TrustGate, Verdict, fan_out, route,
        trust_edge, trust_router, with,
    },
};

use crate::support::{Trail, TrailUpdate};

const NODES: usize = 7;
const STEP_LIMIT: u64 = 12;
/// Fan-outs in a cycle multiply, so graphs that make more visits than this are left out.
const MOST_VISITS: usize = 100;

/// A target of `NODES` is the end.
#[derive(Clone, Debug)]
pub enum Way {
    Always(usize),
    /// Chooses by the number of visits so far.
    Either(usize, usize),
    TwoItems(usize),
}

#[derive(Clone, Debug)]
pub struct Spec {
    ways: Vec<Way>,
    join: bool,
    /// A gate that fails, with no route for that. Its ways are not used.
    denies: Option<usize>,
    /// How often it yields, so that nodes finish out of order.
    delay: u8,
}

fn name(node: usize) -> String {
    if node == NODES { END.into() } else { format!("n{node}") }
}

impl Spec {
    fn targets(&self) -> Vec<usize> {
        let of = |way: &Way| match *way {
            Way::Always(to) | Way::TwoItems(to) => vec![to],
            Way::Either(even, odd) => vec![even, odd],
        };
        self.denies.map_or_else(|| self.ways.iter().flat_map(of).collect(), |to| vec![to])
    }
}

/// Graphs with many joins and no cycle, or with cycles and one join at most.
pub fn graphs() -> impl Strategy<Value = Vec<Spec>> {
    let all = (any::<bool>(), 0..=NODES).prop_flat_map(|(cyclic, only_join)| {
        let spec = |node: usize| {
            let to = move || if cyclic { 0..=NODES } else { node + 1..=NODES };
            let way = prop_oneof![
                4 => to().prop_map(Way::Always),
                2 => (to(), to()).prop_map(|(even, odd)| Way::Either(even, odd)),
                1 => (node + 1..=NODES).prop_map(Way::TwoItems),
            ];
            let parts = (
                prop::collection::vec(way, 1..4),
                any::<bool>(),
                prop::option::weighted(0.08, to()),
                0..4u8,
            );
            parts.prop_map(move |(ways, join, denies, delay)| Spec {
                ways,
                join: if cyclic { node == only_join } else { join },
                denies,
                delay,
            })
        };
        (0..NODES).map(spec).collect::<Vec<_>>()
    });
    all.prop_filter("too many visits", |specs| model(specs).0.len() <= MOST_VISITS)
}

fn reachable(specs: &[Spec], from: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::from([from]);
    for _ in 0..NODES {
        found.extend(
            found.clone().into_iter().filter_map(|at| specs.get(at)).flat_map(Spec::targets),
        );
    }
    found
}

async fn work(delay: &u8, state: &Trail, cx: &Context) -> TrailUpdate {
    for _ in 0..*delay {
        tokio::task::yield_now().await;
    }
    let visit = format!("{} {:?} saw {}", cx.node(), cx.item::<u8>().ok(), state.visits.len());
    TrailUpdate::default().visits([visit])
}

pub fn build(specs: &[Spec]) -> StateGraph<Trail> {
    let mut graph = StateGraph::new().set_entry_point("n0").step_limit(STEP_LIMIT);
    for node in reachable(specs, 0).into_iter().filter(|&node| node < NODES) {
        let (spec, from) = (&specs[node], name(node));
        if spec.join {
            graph = graph.add_join(Vec::<String>::new(), &from);
        }
        if let Some(to) = spec.denies {
            let gate = TrustGate::new("agent", &TrustScoreTracker::default()).min_score(1.0);
            let only_pass = trust_router([(Verdict::Pass, name(to))]);
            graph = graph.add_node(&from, gate).add_conditional_edges(&from, only_pass);
            continue;
        }
        graph = graph.add_node(&from, with(spec.delay, work));
        for way in &spec.ways {
            graph = match *way {
                Way::Always(to) => graph.add_edge(&from, name(to)),
                Way::TwoItems(to) => {
                    graph.add_conditional_edges(&from, fan_out(name(to), |_| [1, 2]))
                }
                Way::Either(even, odd) => {
                    let choose =
                        move |s: &Trail, _: &Context| name([even, odd][s.visits.len() % 2]);
                    graph.add_conditional_edges(&from, route([name(even), name(odd)], choose))
                }
            };
        }
    }
    graph
}

/// The visits, and the status unless the step limit was reached.
pub fn model(specs: &[Spec]) -> (Vec<String>, Option<Status>) {
    type Item = Option<(u32, u8)>;
    let (mut log, mut denied, mut items) = (Vec::new(), Vec::new(), 0);
    let (mut ready, mut held) = (vec![(0, None as Item)], Vec::new());
    for _ in 0..STEP_LIMIT {
        let seen = log.len();
        let working = ready.iter().filter(|(node, _)| specs[*node].denies.is_none());
        log.extend(
            working.map(|(node, item)| format!("n{node} {:?} saw {seen}", item.map(|item| item.1))),
        );
        if log.len() > MOST_VISITS {
            break;
        }
        let mut arrivals = Vec::new();
        for (node, item) in std::mem::take(&mut ready) {
            if specs[node].denies.is_some() {
                denied.push(node);
                continue;
            }
            for way in &specs[node].ways {
                match *way {
                    Way::Always(to) => arrivals.push((to, item)),
                    Way::Either(even, odd) => arrivals.push(([even, odd][log.len() % 2], item)),
                    Way::TwoItems(to) => {
                        items += 1;
                        arrivals.extend([1, 2].map(|value| (to, Some((items, value)))));
                    }
                }
            }
        }
        for (node, item) in arrivals.into_iter().filter(|&(node, _)| node < NODES) {
            if specs[node].join && !held.contains(&node) {
                held.push(node);
            } else if !specs[node].join && !ready.contains(&(node, item)) {
                ready.push((node, item));
            }
        }
        let live: Vec<_> = ready.iter().map(|token| token.0).chain(denied.clone()).collect();
        for join in held.clone().into_iter().filter({
            let held = held.clone();
            move |&join| {
                let mut others = live.iter().chain(held.iter().filter(|&&other| other != join));
                !others.any(|&other| reachable(specs, other).contains(&join))
            }
        }) {
            held.retain(|&other| other != join);
            ready.push((join, None));
        }
        if ready.is_empty() {
            return (log, Some(if denied.is_empty() { Status::Finished } else { Status::Denied }));
        }
    }
    (log, None)
}

/// Tries every walk that visits no node more than twice, which is enough to go round the gate.
fn bypassed(
    edges: &[(usize, usize, bool)],
    walk: &mut Vec<usize>,
    passed: bool,
    [node, gate]: [usize; 2],
) -> bool {
    let at = walk[walk.len() - 1];
    (at == node && !passed)
        || edges.iter().filter(|edge| edge.0 == at).any(|&(_, to, pass)| {
            if walk.iter().filter(|&&seen| seen == to).count() == 2 {
                return false;
            }
            walk.push(to);
            let found = bypassed(edges, walk, if at == gate { pass } else { passed }, [node, gate]);
            walk.pop();
            found
        })
}

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(4);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn the_scheduler_agrees_with_a_sequential_model(specs in graphs(), limit in 1..5usize) {
        let app = build(&specs).max_concurrency(limit).compile().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let actual = match runtime.block_on(app.invoke(Trail::default())) {
            Ok(run) => (run.state().visits.clone(), Some(run.status())),
            Err(error) => {
                prop_assert!(matches!(error.cause(), Cause::StepLimit(_)), "{}", error);
                (error.into_state().unwrap().visits, None)
            }
        };
        prop_assert_eq!(actual, model(&specs));
    }

    #[test]
    fn require_gate_agrees_with_path_enumeration(
        plain in prop::collection::vec((0..6usize, 0..6usize, any::<bool>()), 2..9),
        (gate, node, pass, fail) in (0..3usize, 1..6usize, 0..6usize, 0..6usize),
    ) {
        let tracker = TrustScoreTracker::default();
        let mut graph = StateGraph::<Trail>::new().set_entry_point("n0");
        for at in 0..6 {
            graph = match at == gate {
                true => graph.add_node(name(at), TrustGate::new("agent", &tracker)),
                false => graph.add_node(name(at), |_: &Trail| ()),
            };
        }
        let mut edges = vec![(gate, pass, true), (gate, fail, false), (0, gate, false), (pass, node, false)];
        edges.extend(plain.iter().map(|&(from, to, _)| (from, to, false)));
        graph = graph.add_conditional_edges(name(gate), trust_edge(name(pass), name(fail)));
        graph = graph.add_edge("n0", name(gate)).add_edge(name(pass), name(node));
        for &(from, to, on_denied) in &plain {
            let add = if on_denied { StateGraph::on_denied } else { StateGraph::add_edge };
            graph = add(graph, name(from), name(to));
        }

        let error = graph.require_gate(name(node), name(gate)).compile().err();
        let path = error.iter().flat_map(|error| error.faults()).find_map(|fault| match fault {
            Fault::GateBypassed { path, .. } => Some(path),
            _ => None,
        });
        prop_assert_eq!(path.is_some(), bypassed(&edges, &mut vec![0], false, [node, gate]));
        if let Some(path) = path {
            prop_assert_eq!([&path[0], &path[path.len() - 1]], [&name(0), &name(node)]);
            for pair in path.windows(2) {
                let is_pair = |&(from, to, pass): &(usize, usize, bool)| !pass && [name(from), name(to)] == pair;
                prop_assert!(edges.iter().any(is_pair), "{:?} is no edge, or is the pass edge", pair);
            }
        }
    }
}
