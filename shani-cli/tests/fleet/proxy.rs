//! A loopback proxy in front of the test's server, which breaks connections on request.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use parking_lot::Mutex;

use crate::cluster::{self, Cluster};

/// What happens to the next commit that holds an authorization.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The connection breaks before the server has it.
    RequestLost,
    /// The server commits, and the connection breaks before the client hears so.
    AnswerLost,
    /// Likewise, and no new connection gets through until [`Proxy::heal`].
    AnswerLostInOutage,
    /// Neither side hears from the other again, and the client holds the write lock.
    Stalled,
}

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    pipes: Mutex<Vec<Weak<Pipe>>>,
    /// Half-open connections, which stay so even when one end hangs up.
    stalled: Mutex<Vec<Arc<Pipe>>>,
    mishap: Mutex<Option<Mishap>>,
    is_down: AtomicBool,
    connections: AtomicUsize,
    requests: AtomicUsize,
}

struct Pipe {
    client: TcpStream,
    server: TcpStream,
    is_stalled: AtomicBool,
}

impl Proxy {
    pub fn before(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, server_port) = (listener.local_addr().unwrap().port(), cluster.port);
        let shared = Arc::<Shared>::default();
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(shared) = weak.upgrade().filter(|shared| !shared.is_down.load(SeqCst))
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", server_port))
                {
                    shared.join(client, server);
                }
            }
        });
        Self { port, shared }
    }

    pub fn url(&self, query: &str) -> String {
        cluster::url(self.port, query)
    }

    /// Closes every connection.
    pub fn cut(&self) {
        self.shared.stalled.lock().clear();
        self.shared.pipes.lock().iter().filter_map(Weak::upgrade).for_each(|pipe| pipe.close());
    }

    /// Makes every connection go silent without closing. New ones work.
    pub fn stall(&self) {
        let pipes: Vec<_> = self.shared.pipes.lock().iter().filter_map(Weak::upgrade).collect();
        pipes.iter().for_each(|pipe| self.shared.stall(pipe));
    }

    pub fn arrange(&self, mishap: Mishap) {
        *self.shared.mishap.lock() = Some(mishap);
    }

    pub fn is_arranged(&self) -> bool {
        self.shared.mishap.lock().is_some()
    }

    /// Closes every connection, and lets no new one through until [`heal`](Self::heal).
    pub fn go_down(&self) {
        self.shared.is_down.store(true, SeqCst);
        self.cut();
    }

    pub fn heal(&self) {
        self.shared.is_down.store(false, SeqCst);
    }

    /// How many connections were made so far.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    /// How many times a client has sent something.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(SeqCst)
    }
}

impl Shared {
    fn join(self: Arc<Self>, client: TcpStream, server: TcpStream) {
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let pipe = Arc::new(Pipe { client, server, is_stalled: AtomicBool::new(false) });
        self.connections.fetch_add(1, SeqCst);
        let mut pipes = self.pipes.lock();
        pipes.retain(|pipe| pipe.strong_count() > 0);
        pipes.push(Arc::downgrade(&pipe));
        drop(pipes);

        let answers = Arc::clone(&pipe);
        thread::spawn(move || answers.pump(&answers.server, &answers.client, |_| {}));
        thread::spawn(move || {
            pipe.pump(&pipe.client, &pipe.server, |sent| self.inspect(sent, &pipe))
        });
    }

    fn inspect(&self, sent: &[u8], pipe: &Arc<Pipe>) {
        self.requests.fetch_add(1, SeqCst);
        let authorizes = || String::from_utf8_lossy(sent).contains(r#"{"event":{"authorized""#);
        let Some(mishap) = self.mishap.lock().take_if(|_| authorizes()) else { return };
        self.is_down.store(mishap == Mishap::AnswerLostInOutage, SeqCst);
        match mishap {
            Mishap::RequestLost => pipe.close(),
            Mishap::AnswerLost | Mishap::AnswerLostInOutage => {
                drop(pipe.client.shutdown(Shutdown::Both))
            }
            Mishap::Stalled => self.stall(pipe),
        }
    }

    fn stall(&self, pipe: &Arc<Pipe>) {
        pipe.is_stalled.store(true, SeqCst);
        self.stalled.lock().push(Arc::clone(pipe));
    }
}

impl Pipe {
    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, inspect: impl Fn(&[u8])) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            inspect(&buffer[..length]);
            if !self.is_stalled.load(SeqCst) {
                let _ = to.write_all(&buffer[..length]);
            }
        }
        if !self.is_stalled.load(SeqCst) {
            let _ = to.shutdown(Shutdown::Write);
        }
    }

    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
