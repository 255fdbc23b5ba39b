//! What a gate and an operator both work from: a policy, keys and a store.

mod live_policy;

use std::{path::Path, sync::Arc};

pub(crate) use self::live_policy::LivePolicy;
use crate::{
    Error,
    audit::Trust,
    clock::Clock,
    did::Did,
    identity::Keys,
    ledger::{Ledger, Listener, Role, Setup},
    policy::{Durability, Policy},
    store::Location,
};

/// A policy, the keys and the store that go with it.
#[derive(Clone)]
pub struct Site {
    pub(crate) policy: Arc<LivePolicy>,
    /// The local keys.
    pub keys: Keys,
    /// The store.
    pub location: Location,
}

impl Site {
    /// The policy at this path, with the keys and store that it and the environment name.
    pub fn open(policy: &Path) -> Result<Self, Error> {
        Self::new(LivePolicy::follow(policy)?, None, None)
    }

    pub(crate) fn new(
        policy: LivePolicy,
        keys: Option<Keys>,
        location: Option<Location>,
    ) -> Result<Self, Error> {
        let location = match location {
            Some(location) => location,
            None => Location::configured(policy.current()?.store(), policy.folder())?,
        };
        let keys = keys.map_or_else(Keys::from_env, Ok)?;
        let site = Self { policy: Arc::new(policy), keys, location };
        if let (Some(keys), Location::Folder(store)) = (site.keys.folder(), &site.location)
            && keys.starts_with(store)
        {
            let inside = "the keys are inside the store, where its writers could read them";
            return Err(Error::unavailable(format_args!("{inside}: set SHANI_KEYS elsewhere")));
        }
        Ok(site)
    }

    /// The policy as its file stands now.
    pub fn policy(&self) -> Result<Arc<Policy>, Error> {
        self.policy.refresh();
        Ok(self.policy.current()?)
    }
}

impl Trust for Site {
    fn gate(&self, key: &Did) -> bool {
        self.keys.holds_gate(key) || self.policy().is_ok_and(|it| it.gate_keys().contains(key))
    }

    fn operator(&self, key: &Did) -> bool {
        self.policy().is_ok_and(|it| it.approvers().values().any(|it| it.key == Some(*key)))
    }
}

/// A site whose store is open.
pub(crate) struct Office {
    pub site: Site,
    pub ledger: Ledger,
}

impl Office {
    pub fn open(
        site: Site,
        role: Role,
        clock: Clock,
        listener: Option<Arc<dyn Listener>>,
    ) -> Result<Arc<Self>, Error> {
        Self::open_trusting(Arc::new(site.clone()), site, role, clock, listener)
    }

    pub fn open_trusting(
        trust: Arc<dyn Trust + Send + Sync>,
        site: Site,
        role: Role,
        clock: Clock,
        listener: Option<Arc<dyn Listener>>,
    ) -> Result<Arc<Self>, Error> {
        let durability = match role {
            Role::Gate => site.policy.current()?.durability(),
            Role::Operator { .. } | Role::Acceptor => Durability::Disk,
        };
        let (location, keys) = (site.location.clone(), site.keys.clone());
        let setup = Setup { role, location, durability, keys, clock, trust, listener };
        Ok(Arc::new(Self { site, ledger: Ledger::open(setup)? }))
    }
}
