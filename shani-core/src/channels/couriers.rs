//! All of a gate's channels.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use super::{Channel, configured::Kind, courier::Courier};
use crate::{Error, id::RequestId, operator::Approvals};

pub(crate) struct Couriers {
    approvals: Approvals,
    in_code: Vec<Courier>,
    /// Each starts once a policy names its channel.
    in_policy: [(Kind, OnceLock<Option<Courier>>); 2],
}

impl Couriers {
    pub fn start(channels: Vec<Box<dyn Channel>>, approvals: Approvals) -> Result<Self, Error> {
        let in_code = channels.into_iter().map(|channel| Courier::start(channel, &approvals));
        let in_code = in_code.collect::<Result<_, _>>()?;
        Ok(Self { approvals, in_code, in_policy: Kind::ALL.map(|kind| (kind, OnceLock::new())) })
    }

    /// Starts the channels that the policy has gained.
    pub fn follow_policy(&self) {
        let Ok(policy) = self.approvals.office.site.policy.current() else { return };
        for (kind, courier) in self.in_policy.iter().filter(|(kind, _)| kind.is_in(&policy)) {
            courier.get_or_init(|| {
                Courier::start(Box::new(kind.channel()), &self.approvals)
                    .inspect_err(|error| tracing::error!(%error, "a channel could not start"))
                    .ok()
            });
        }
    }

    pub fn send(&self, id: RequestId, is_new: bool) {
        self.follow_policy();
        self.all().for_each(|courier| courier.send(id, is_new));
    }

    pub fn flush(&self, patience: Duration) -> bool {
        let started = Instant::now();
        self.all().all(|courier| courier.flush(patience.saturating_sub(started.elapsed())))
    }

    fn all(&self) -> impl Iterator<Item = &Courier> {
        let started = self.in_policy.iter().filter_map(|(_, courier)| courier.get()?.as_ref());
        self.in_code.iter().chain(started)
    }
}
