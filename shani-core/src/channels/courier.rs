//! The thread that carries requests to one channel.

use std::{
    collections::HashMap,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, mpsc},
    thread,
};

use jiff::Timestamp;

use super::Channel;
use crate::{
    Error,
    approval::{Request, RequestStatus},
    audit::Event,
    id::RequestId,
    operator::Approvals,
};

pub(crate) struct Courier {
    is_transient: bool,
    queue: mpsc::Sender<(RequestId, bool)>,
}

impl Courier {
    pub fn start(mut channel: Box<dyn Channel>, approvals: &Approvals) -> Result<Self, Error> {
        let is_transient = channel.is_transient();
        let (queue, requests) = mpsc::channel::<(RequestId, bool)>();
        // Weak, so that an idle channel does not keep a dropped gate open.
        let (office, subscribers) =
            (Arc::downgrade(&approvals.office), approvals.subscribers.clone());
        let carry = move || {
            let mut announced = HashMap::<RequestId, Timestamp>::new();
            for (id, is_new) in requests {
                let Some(office) = office.upgrade() else { return };
                let approvals = Approvals { office, subscribers: Arc::clone(&subscribers) };
                if !is_new && announced.contains_key(&id) {
                    continue;
                }
                match approvals.get(id) {
                    Ok(request) if request.status == RequestStatus::Pending => {
                        if announced.len() == announced.capacity() {
                            announced.retain(|_, expires_at| *expires_at > request.opened_at);
                        }
                        announced.insert(id, request.expires_at);
                        deliver(&mut *channel, &request, &approvals);
                    }
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%id, %error, "a request was not announced"),
                }
            }
        };
        thread::Builder::new()
            .name("shani-channel".into())
            .spawn(carry)
            .map_err(Error::unavailable)?;
        Ok(Self { is_transient, queue })
    }

    /// `is_new` is false when a call has only attached to a request that was already open.
    pub fn send(&self, id: RequestId, is_new: bool) {
        if is_new || self.is_transient {
            let _ = self.queue.send((id, is_new));
        }
    }
}

fn deliver(channel: &mut dyn Channel, request: &Request, approvals: &Approvals) {
    let reason =
        match panic::catch_unwind(AssertUnwindSafe(|| channel.announce(request, approvals))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".to_owned(),
        };
    let (request, channel) = (request.id, channel.name().to_owned());
    tracing::warn!(%request, channel, reason, "a channel failed; the request stays pending");
    let failed = Event::ChannelFailed { request, channel, reason };
    drop(approvals.office.ledger.submit(|txn| txn.record(failed)));
}
