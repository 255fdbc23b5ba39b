//! Finds, for each shape of the narrow side, the shape of the wide side that has to cover it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    rc::Rc,
};

use serde_json::Value;

use super::{Comparison, Notes, PairId, Pattern, Probe, Sides, Step, Subject};
use crate::contract::{
    document::Node,
    schema::{Kinds, Name, Reader, Shape, Union},
    text,
};

/// A shape, with what tells it from the other branches of its union.
pub(super) struct Branch<'a> {
    pub shape: Rc<Shape<'a>>,
    /// The fields that can have only a few values, such as a `type` tag.
    tags: BTreeMap<&'a str, Vec<Value>>,
}

impl<'a> Branch<'a> {
    fn new(reader: &Reader<'a>, shape: &Rc<Shape<'a>>, family: Kinds) -> Self {
        const MAX_TAG_VALUES: usize = 8;
        let tag = |name: &&'a str| {
            let union = reader.union(&shape.field(reader, Name::Exactly(name)));
            let values =
                union.values().filter(|values| (1..=MAX_TAG_VALUES).contains(&values.len()))?;
            Some((*name, values.into_iter().cloned().collect()))
        };
        let tags =
            shape.fields.keys().filter(|_| family == Kinds::OBJECT).filter_map(tag).collect();
        Self { shape: Rc::clone(shape), tags }
    }

    fn tags_differ(&self, other: &Self) -> bool {
        let differs = |(name, own): (&&str, &Vec<Value>)| {
            other
                .tags
                .get(name)
                .is_some_and(|theirs| !own.iter().any(|value| theirs.contains(value)))
        };
        self.tags.iter().any(differs)
    }

    /// Branches that did not change have equal signatures.
    fn signature(&self) -> impl Eq + std::hash::Hash + use<'a> {
        let names = |names: &BTreeMap<&'a str, Node<'a>>| names.keys().copied().collect::<Vec<_>>();
        let texts = self.shape.patterns.iter().chain(&self.shape.formats).map(|(text, _)| *text);
        let single = self.tags.values().filter(|values| values.len() == 1).cloned();
        (
            names(&self.shape.fields),
            names(&self.shape.required),
            texts.collect::<Vec<_>>(),
            single.collect::<Vec<_>>(),
        )
    }

    fn label(&self, family: Kinds) -> String {
        let tag = self.tags.iter().find(|(_, values)| values.len() == 1);
        match (self.shape.name(), tag) {
            (Some(name), _) => format!("{name:?}"),
            (None, Some((name, values))) => format!("with {name} {}", values[0]),
            (None, None) if family == Kinds::OBJECT && !self.shape.fields.is_empty() => {
                format!("with fields {}", text::listing(self.shape.fields.keys()))
            }
            (None, None) => format!("of type {}", self.shape.kinds & family),
        }
    }
}

/// The branches of both sides within one family, and which wide one covers each narrow one.
pub(super) struct Matching<'a> {
    pub family: Kinds,
    pub branches: Sides<Vec<Branch<'a>>>,
    pub covers: Vec<Option<usize>>,
    /// Wide branches that a narrow one is plainly the other version of.
    taken: Vec<bool>,
}

impl<'a> Comparison<'_, 'a> {
    /// `reported` holds schemas whose branch is already known to be lost or new.
    pub(super) fn branches(
        &mut self,
        notes: &mut Notes<'a>,
        sides: Sides<&Union<'a>>,
        family: Kinds,
        narrow: &[Rc<Shape<'a>>],
        reported: &HashSet<Node<'a>>,
    ) {
        let wide: Vec<_> = sides.wide.shapes_of(family).cloned().collect();
        match (narrow, &wide[..]) {
            ([], _) => return,
            ([narrow], [wide]) => {
                let (old, new) = sides.with(Rc::clone(narrow), Rc::clone(wide)).versions();
                let pair = self.pair(Subject::Shapes(old, new, family), sides.direction);
                return notes.links.push((Step::InPlace, pair));
            }
            _ => {}
        }
        let branches =
            self.readers(sides.direction).zip(sides.with(narrow, &wide[..]), |reader, shapes| {
                shapes.iter().map(|shape| Branch::new(reader, shape, family)).collect()
            });
        let mut matching = Matching {
            family,
            branches,
            covers: vec![None; narrow.len()],
            taken: vec![false; wide.len()],
        };
        self.match_unchanged(&mut matching);
        match_by_name(&mut matching);
        for (index, shape) in narrow.iter().enumerate() {
            if shape.terms.nodes().any(|node| reported.contains(&node)) {
                continue;
            }
            matching.covers[index] =
                matching.covers[index].or_else(|| self.closest(&matching, index));
            match matching.covers[index] {
                Some(cover) => notes
                    .links
                    .push((Step::InPlace, self.branch_pair(&matching, index, cover, false))),
                None => {
                    let pattern =
                        sides.direction.pick(Pattern::BranchRemoval, Pattern::BranchAdded);
                    let label = matching.branches.narrow[index].label(family);
                    let message = format!(
                        "the branch {label} was {}",
                        sides.direction.pick("removed", "added")
                    );
                    let fields = format!("{:?}", shape.fields.keys());
                    notes
                        .add(pattern, shape.branch.or(shape.at), message)
                        .detail(fields)
                        .probe(Probe::Branch(Rc::clone(shape), family));
                }
            }
        }
        self.overlaps(notes, sides, &matching);
    }

    /// With `reversed`, the pair that asks whether the wide branch fits within the narrow one.
    pub(super) fn branch_pair(
        &mut self,
        matching: &Matching<'a>,
        narrow: usize,
        wide: usize,
        reversed: bool,
    ) -> PairId {
        let branches = &matching.branches;
        let shapes = branches.with(&branches.narrow[narrow], &branches.wide[wide]);
        let (old, new) = shapes.map(|branch| Rc::clone(&branch.shape)).versions();
        let direction = if reversed { branches.direction.reversed() } else { branches.direction };
        self.pair(Subject::Shapes(old, new, matching.family), direction)
    }

    fn breaks(&mut self, matching: &Matching<'a>, narrow: usize, wide: usize) -> u32 {
        let pair = self.branch_pair(matching, narrow, wide, false);
        self.outlook(pair).breaks
    }

    fn match_unchanged(&mut self, matching: &mut Matching<'a>) {
        let mut alike: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, branch) in matching.branches.wide.iter().enumerate() {
            alike.entry(branch.signature()).or_default().push_back(index);
        }
        // Namesakes go first, or a new branch could claim an old one that only looks like it.
        for namesakes in [true, false] {
            for index in 0..matching.covers.len() {
                let branch = &matching.branches.narrow[index];
                let Some(candidates) =
                    alike.get_mut(&branch.signature()).filter(|_| matching.covers[index].is_none())
                else {
                    continue;
                };
                let fits = |&wide: &usize| {
                    let named = branch.shape.name() == matching.branches.wide[wide].shape.name();
                    named == namesakes && self.breaks(matching, index, wide) == 0
                };
                if let Some(wide) = candidates
                    .iter()
                    .position(fits)
                    .and_then(|position| candidates.remove(position))
                {
                    matching.covers[index] = Some(wide);
                    matching.taken[wide] = true;
                }
            }
        }
    }

    /// The wide branch that covers this one, or else that it is most likely a version of.
    fn closest(&mut self, matching: &Matching<'a>, index: usize) -> Option<usize> {
        let own = &matching.branches.narrow[index];
        self.old.spend(matching.taken.len() / 8, own.shape.at).then_some(())?;
        // A caller handles each kind of object in its own way, so one that merely looks like
        // another is still a new branch.
        let is_distinct = matching.family == Kinds::OBJECT && !own.shape.fields.is_empty();
        let mut best = None;
        for (wide, other) in matching.branches.wide.iter().enumerate() {
            let taken = matching.taken[wide];
            if (taken && is_distinct) || own.tags_differ(other) {
                continue;
            }
            let breaks = self.breaks(matching, index, wide);
            let shared = own
                .shape
                .fields
                .keys()
                .filter(|name| other.shape.fields.contains_key(*name))
                .count();
            let related = shared > 0 || !is_distinct || matching.taken.len() == 1;
            if breaks == 0 || (!taken && related) {
                let rank = (shared == 0 && is_distinct, breaks > 0, Reverse(shared), breaks, wide);
                best = Some(best.map_or(rank, |best| rank.min(best)));
            }
        }
        best.map(|(.., wide)| wide)
    }
}

/// Branches that refer to schemas of one name are versions of each other, if no others do.
fn match_by_name(matching: &mut Matching<'_>) {
    let mut named: HashMap<_, (Vec<_>, Vec<_>)> = HashMap::new();
    for (index, branch) in matching.branches.narrow.iter().enumerate() {
        named.entry(branch.shape.name()).or_default().0.push(index);
    }
    for (index, branch) in matching.branches.wide.iter().enumerate() {
        named.entry(branch.shape.name()).or_default().1.push(index);
    }
    named.remove(&None);
    for (narrow, wide) in named.values() {
        if let (&[narrow], &[wide]) = (&narrow[..], &wide[..])
            && matching.covers[narrow].is_none()
            && !matching.taken[wide]
        {
            matching.covers[narrow] = Some(wide);
            matching.taken[wide] = true;
        }
    }
}
