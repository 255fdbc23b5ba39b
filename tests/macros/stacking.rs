//! `#[governed]` beside other attributes that rewrite a function.

use async_trait::async_trait;
use shani::{Error, governed, testing::TestGate};
use tracing::instrument;

use crate::{approving, is_send, last_request};

#[async_trait]
trait Database: Sync {
    async fn connect(
        &self,
        login: (String, String),
        unused: u8,
        retries: u8,
    ) -> Result<String, Error>;

    #[governed(blast_radius = "significant", skip(self))]
    async fn provided(&self) -> Result<u8, Error> {
        Ok(1)
    }
}

struct Postgres {
    host: &'static str,
}

#[async_trait]
impl Database for Postgres {
    /// Logs in.
    #[instrument(skip_all)]
    #[governed(blast_radius = "significant", skip(self), target = self.host, redact(user))]
    async fn connect(
        &self,
        (user, password): (String, String),
        _: u8,
        mut retries: u8,
    ) -> Result<String, Error> {
        retries += 1;
        Ok(format!("{user}:{password}@{} {retries}", self.host))
    }
}

#[tokio::test]
async fn inside_async_trait_the_users_names_still_count() {
    let database: &dyn Database = &Postgres { host: "db-1" };
    let connect = || is_send(database.connect(("dana".into(), "hunter2".into()), 0, 2));
    assert!(matches!(TestGate::new().scope(connect()).await, Err(Error::Pending { .. })));

    let gate = approving();
    assert_eq!(gate.scope(connect()).await.unwrap(), "dana:hunter2@db-1 3");
    let request = last_request(&gate);
    let shani::Value::Object(arguments) = &request.arguments else { unreachable!() };
    let hidden: Vec<_> = arguments.iter().map(|(name, it)| (&**name, it.is_redacted())).collect();
    assert_eq!(hidden, [("password", true), ("retries", false), ("user", true)]);
    assert_eq!((request.target.as_deref(), &*request.description), (Some("db-1"), "Logs in."));
    assert_eq!(gate.scope(database.provided()).await.unwrap(), 1);
}

#[tokio::test]
async fn on_either_side_of_instrument() {
    #[instrument(ret, err)]
    #[governed(blast_radius = "significant")]
    async fn below(size: u8) -> Result<u8, Error> {
        Ok(size)
    }

    #[governed(blast_radius = "significant")]
    #[instrument(ret, err)]
    async fn above(size: u8) -> Result<u8, Error> {
        Ok(size)
    }

    #[instrument]
    #[governed(blast_radius = "significant")]
    fn blocking(size: u8) -> Result<u8, Error> {
        Ok(size)
    }

    let all =
        || async { [is_send(below(1)).await.ok(), is_send(above(2)).await.ok(), blocking(3).ok()] };
    assert_eq!(TestGate::new().scope(all()).await, [None; 3]);
    assert_eq!(approving().scope(all()).await, [Some(1), Some(2), Some(3)]);
}
