//! Counting a call towards the policy's limits. It happens on the writer, so races cannot beat it.

use jiff::SignedDuration;

use super::case::Case;
use crate::{
    audit::Usage,
    clock::{after, signed},
    declaration::Dsal,
    ledger::Txn,
    policy::{Denial, DenialCode, Exceeded, Facts, Policy},
};

/// Calls that stop counting at nearly the same time share a slot, which bounds a limit's memory.
const SLOTS_PER_WINDOW: u32 = 128;

/// The level that an exceeded limit sets, and that limit's name.
type Raised = Option<(Dsal, String)>;

/// What the call counts towards each limit, and the highest level that an exceeded one sets.
pub(super) fn count(
    case: &Case,
    policy: &Policy,
    facts: &Facts<'_>,
    txn: &Txn<'_>,
) -> Result<(Vec<Usage>, Raised), Denial> {
    let (mut usage, mut raised) = (Vec::new(), None);
    for charge in policy.charges(facts)? {
        let name = [b"limit\0", charge.limit.as_bytes(), b"\0", charge.subject.as_bytes()];
        let total = case.agent.gate().digest_key().digest(&name);
        // The margin forgives rounding in a sum, as in 0.1 + 0.2 against 0.3.
        let sum = txn.state().standing.total(&total, txn.now()) + charge.amount;
        match charge.exceeded {
            _ if sum <= charge.max * (1.0 + 1e-12) => {}
            Exceeded::MinDsal(level) => raised = raised.max(Some((level, charge.limit))),
            Exceeded::Deny => {
                let (limit, max, window) = (charge.limit, charge.max, signed(charge.window));
                let reason =
                    format!("Limit `{limit}` allows {max} in {window:#}, and this call is past it");
                return Err(Denial { code: DenialCode::LimitExceeded, reason, rules: vec![limit] });
            }
        }
        let slot = (charge.window / SLOTS_PER_WINDOW).as_millis().max(1);
        let end = after(txn.now(), signed(charge.window));
        let slack = (slot - u128::from(end.as_millisecond().unsigned_abs()) % slot) % slot;
        let until = after(end, SignedDuration::from_millis(slack.try_into().unwrap_or(0)));
        usage.push(Usage { total, amount: charge.amount, until });
    }
    Ok((usage, raised))
}
