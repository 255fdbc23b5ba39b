//! The one way to change a store: jobs, run in turn against the verified state.
//!
//! Jobs that arrive together share one transaction, one signature and one sync. A sync caller
//! that finds the ledger idle commits on its own thread; everything else goes to a writer thread.

mod book;
mod kept;
mod reader;
mod txn;
mod view;

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use self::book::Book;
pub(crate) use self::{
    book::{Listener, Role, Setup},
    kept::{KeptHead, accounts_for},
};
pub use self::{reader::Reader, txn::Txn};
use crate::{Error, audit::Head, id::SessionId, task::block_on};

/// Keeps one commit from holding the store for long.
const MOST_JOBS_PER_COMMIT: usize = 1024;

/// A connection to a store, with its verified state.
pub struct Ledger {
    shared: Arc<Shared>,
    session: SessionId,
    writer: Option<JoinHandle<()>>,
}

struct Shared {
    book: Mutex<Book>,
    queue: Mutex<Queue>,
    work: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Box<dyn Job>>,
    committing: bool,
    closed: bool,
}

impl Ledger {
    pub(crate) fn open(setup: Setup) -> Result<Self, Error> {
        let session = SessionId::random();
        let book = Mutex::new(Book::open(setup, session)?);
        let shared = Arc::new(Shared { book, queue: Mutex::default(), work: Condvar::new() });
        let serve = Arc::clone(&shared);
        let writer =
            thread::Builder::new().name("shani-writer".into()).spawn(move || serve.serve());
        Ok(Self { shared, session, writer: Some(writer.map_err(Error::unavailable)?) })
    }

    /// This opening's name in the log.
    pub fn session(&self) -> SessionId {
        self.session
    }

    /// Queues a job. It runs even if the future is dropped, which resolves once it is committed.
    pub fn submit<T, F>(&self, job: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Txn<'_>) -> T + Send + 'static,
    {
        let (job, committed) = Work::boxed(job);
        let mut queue = self.shared.queue.lock();
        queue.jobs.push(job);
        if !queue.committing {
            self.shared.work.notify_one();
        }
        committed
    }

    /// Runs a job, and blocks until it is committed. A job must not call this.
    pub fn commit<T, F>(&self, job: F) -> Result<T, Error>
    where
        T: Send + 'static,
        F: FnOnce(&mut Txn<'_>) -> T + Send + 'static,
    {
        let (job, committed) = Work::boxed(job);
        let mut queue = self.shared.queue.lock();
        queue.jobs.push(job);
        if !queue.committing {
            self.shared.commit_batch(&mut queue);
            if !queue.jobs.is_empty() {
                self.shared.work.notify_one();
            }
        }
        drop(queue);
        block_on(committed)
    }

    /// Reads the store as it stands, with whatever other processes wrote.
    pub fn read<T>(&self, read: impl FnOnce(&mut Reader<'_>) -> T) -> Result<T, Error> {
        self.shared.book.lock().read(read)
    }

    /// Like `read`, unless a commit is under way, which reads other processes' records anyway,
    /// or the store knows that there is no news.
    pub(crate) fn read_if_idle<T>(
        &self,
        read: impl FnOnce(&mut Reader<'_>) -> T,
    ) -> Option<Result<T, Error>> {
        let mut book = self.shared.book.try_lock()?;
        (!book.is_quiet()).then(|| book.read(read))
    }

    /// Brings the kept head up to date, unless the store is busy.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        let patience = std::time::Duration::from_millis(20);
        self.shared.book.try_lock_for(patience).map_or(Ok(()), |mut book| book.sync())
    }

    /// The kept head that the store lacked when an acceptor opened it.
    pub(crate) fn gap(&self) -> Option<Head> {
        self.shared.book.lock().gap()
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.shared.queue.lock().closed = true;
        self.shared.work.notify_one();
        // A job may hold the last handle.
        if let Some(writer) =
            self.writer.take().filter(|it| it.thread().id() != thread::current().id())
        {
            let _ = writer.join();
        }
    }
}

impl Shared {
    fn serve(&self) {
        let mut queue = self.queue.lock();
        while !(queue.closed && queue.jobs.is_empty()) {
            if queue.committing || queue.jobs.is_empty() {
                self.work.wait(&mut queue);
            } else {
                self.commit_batch(&mut queue);
            }
        }
        drop(queue);
        if let Err(error) = self.book.lock().sync() {
            tracing::warn!(%error, "the kept head lags behind the store");
        }
    }

    fn commit_batch(&self, queue: &mut MutexGuard<'_, Queue>) {
        let count = queue.jobs.len().min(MOST_JOBS_PER_COMMIT);
        let mut jobs: Vec<_> = queue.jobs.drain(..count).collect();
        queue.committing = true;
        MutexGuard::unlocked(queue, || {
            let mut book = self.book.lock();
            let transact = || book.transact(|txn| jobs.iter_mut().for_each(|job| job.run(txn)));
            let committed = panic::catch_unwind(AssertUnwindSafe(transact)).unwrap_or_else(|_| {
                book.abandon();
                Err(Error::unavailable("a commit was abandoned after a panic"))
            });
            drop(book);
            jobs.into_iter().for_each(|job| job.reply(&committed));
        });
        queue.committing = false;
    }
}

/// Says how a store falls short of a kept head, and what to do.
pub(crate) fn lacks(kept: &Head, found: Option<&Head>) -> String {
    let how = match found {
        None => "is empty".to_owned(),
        Some(head) if head.store != kept.store => "is another store".to_owned(),
        Some(head) if head.seq < kept.seq => format!("ends at record {}", head.seq),
        Some(_) => "has other records".to_owned(),
    };
    format!(
        "{how}, but it once reached record {}: it was cut short, replaced or restored from a \
         backup. If that was meant, run `shani audit accept`",
        kept.seq
    )
}

trait Job: Send {
    fn run(&mut self, txn: &mut Txn<'_>);
    fn reply(self: Box<Self>, committed: &Result<(), Error>);
}

struct Work<F, T> {
    job: Option<F>,
    output: Option<T>,
    reply: oneshot::Sender<Result<T, Error>>,
}

impl<T: Send + 'static, F: FnOnce(&mut Txn<'_>) -> T + Send + 'static> Work<F, T> {
    fn boxed(job: F) -> (Box<Self>, impl Future<Output = Result<T, Error>> + use<T, F>) {
        let (reply, committed) = oneshot::channel();
        let closed = |_| Err(Error::unavailable("the gate is closed"));
        (Box::new(Self { job: Some(job), output: None, reply }), async move {
            committed.await.unwrap_or_else(closed)
        })
    }
}

impl<T: Send, F: FnOnce(&mut Txn<'_>) -> T + Send> Job for Work<F, T> {
    fn run(&mut self, txn: &mut Txn<'_>) {
        self.output = self.job.take().map(|job| job(txn));
    }

    fn reply(self: Box<Self>, committed: &Result<(), Error>) {
        let Self { output, reply, .. } = *self;
        if let Some(result) = committed.clone().map(|()| output).transpose() {
            let _ = reply.send(result);
        }
    }
}
