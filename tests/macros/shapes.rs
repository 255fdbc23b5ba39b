//! The kinds of function that the attribute takes.

use std::{cell::Cell, fmt::Display, pin::Pin, rc::Rc, sync::Arc};

use serde::Serialize;
use shani::{DenialCode, Error, audit::Status, governed, testing::TestGate};

use crate::{approving, endings, is_send, last_request};

#[derive(Serialize)]
struct Point {
    x: u8,
    y: u8,
}

impl Point {
    #[governed(blast_radius = "isolated")]
    async fn label<const N: usize, T>(self: Arc<Self>, parts: [T; N]) -> Result<T, Error>
    where
        T: Copy,
        [T; N]: Serialize,
    {
        Ok(parts[usize::from(self.y)])
    }

    #[governed(blast_radius = "isolated")]
    async fn parse(text: impl AsRef<str> + Serialize) -> anyhow::Result<Self> {
        Ok(Self { x: text.as_ref().parse()?, y: 1 })
    }
}

#[test]
fn each_name_in_a_pattern_is_recorded() {
    #[governed(blast_radius = "significant")]
    fn sum(
        Point { x, y: r#type }: Point,
        &(a, _): &(u8, u8),
        [b, ..]: [u8; 2],
    ) -> Result<u8, Error> {
        Ok(x + r#type + a + b)
    }
    let gate = approving();
    assert_eq!(gate.in_scope(|| sum(Point { x: 1, y: 2 }, &(3, 0), [4, 0])).unwrap(), 10);
    assert_eq!(last_request(&gate).arguments.to_string(), r#"{"a":3,"b":4,"type":2,"x":1}"#);
}

#[tokio::test]
async fn methods_trait_impls_and_generics() {
    trait Shift {
        fn by(&mut self, step: u8) -> Result<&u8, Error>;

        #[governed(blast_radius = "isolated", skip(self))]
        fn twice(&mut self) -> Result<u8, Error> {
            self.by(1)?;
            self.by(1).copied()
        }
    }

    impl Shift for Point {
        #[governed(blast_radius = "significant")]
        fn by(&mut self, step: u8) -> Result<&u8, Error> {
            self.x += step;
            Ok(&self.x)
        }
    }

    let gate = approving();
    let mut point = gate.scope(Point::parse("5")).await.unwrap();
    assert_eq!(gate.in_scope(|| point.twice()).unwrap(), 7);
    assert_eq!(last_request(&gate).arguments.to_string(), r#"{"self":{"x":6,"y":1},"step":1}"#);
    assert_eq!(gate.scope(Arc::new(point).label(["a", "b"])).await.unwrap(), "b");
}

#[tokio::test]
async fn a_future_that_was_send_stays_so() {
    #[governed(blast_radius = "isolated")]
    async fn unshareable_argument(cell: Cell<u8>) -> Result<u8, Error> {
        tokio::task::yield_now().await;
        Ok(cell.get())
    }

    #[governed(blast_radius = "isolated")]
    async fn unsendable_result() -> Result<Rc<u8>, Box<dyn std::error::Error>> {
        tokio::task::yield_now().await;
        Ok(Rc::new(2))
    }

    #[governed(blast_radius = "isolated")]
    async fn opaque_result() -> Result<impl Display, Error> {
        Ok(Rc::new(3))
    }

    #[governed(blast_radius = "isolated")]
    async fn never_was(shared: Rc<u8>) -> Result<u8, Error> {
        tokio::task::yield_now().await;
        Ok(*shared)
    }

    let gate = TestGate::new();
    assert_eq!(gate.scope(is_send(unshareable_argument(1.into()))).await.unwrap(), 1);
    assert_eq!(*gate.scope(is_send(unsendable_result())).await.unwrap(), 2);
    assert_eq!(gate.scope(is_send(opaque_result())).await.unwrap().to_string(), "3");
    assert_eq!(gate.scope(never_was(4.into())).await.unwrap(), 4);
    assert_eq!(endings(&gate), [Status::Completed; 4]);
}

#[tokio::test]
async fn a_returned_future_is_governed_when_it_runs() {
    type Boxed = Pin<Box<dyn Future<Output = Result<u8, Error>> + Send>>;

    #[governed(blast_radius = "significant")]
    fn behind_an_alias(size: u8) -> Boxed {
        use std::convert::identity;
        Box::pin(async move { Ok(identity(size)) })
    }

    #[governed(blast_radius = "significant")]
    #[allow(clippy::manual_async_fn)]
    fn unboxed(text: &str) -> impl Future<Output = anyhow::Result<u8>> + Send {
        async { Ok(text.parse()?) }
    }

    let gate = TestGate::new();
    assert!(matches!(gate.scope(behind_an_alias(1)).await, Err(Error::Pending { .. })));
    let gate = approving();
    assert_eq!(gate.scope(behind_an_alias(1)).await.unwrap(), 1);
    assert!(gate.scope(unboxed("x")).await.is_err());
    assert_eq!(endings(&gate), [Status::Completed, Status::Failed]);
}

#[test]
fn a_large_body_does_not_multiply_the_future() {
    #[governed(blast_radius = "isolated")]
    async fn large() -> Result<u8, Error> {
        let buffer = [1; 10_000];
        tokio::task::yield_now().await;
        Ok(std::hint::black_box(buffer)[0])
    }
    assert!(size_of_val(&large()) < 10_000);
}

#[test]
fn qualifiers_stay() {
    fn code(_: Error) -> i32 {
        -1
    }

    #[governed(blast_radius = "isolated", on_refusal = code)]
    extern "C" fn callback(value: i32) -> i32 {
        value
    }
    let pointer: extern "C" fn(i32) -> i32 = callback;
    assert_eq!((pointer(7), TestGate::new().in_scope(|| pointer(7))), (-1, 7));
}

#[test]
fn the_usual_error_types_carry_a_refusal() {
    #[governed(blast_radius = "isolated")]
    fn refused<E: From<Error>>() -> Result<(), E> {
        unreachable!("there is no gate")
    }
    let text = refused::<Error>().unwrap_err().to_string();
    assert_eq!(refused::<Error>().unwrap_err().denial_code(), Some(DenialCode::NoGate));
    assert_eq!(refused::<String>().unwrap_err(), text);
    assert_eq!(refused::<std::io::Error>().unwrap_err().to_string(), text);
    assert!(refused::<anyhow::Error>().unwrap_err().is::<Error>());
    assert!(refused::<Box<dyn std::error::Error>>().unwrap_err().is::<Error>());
}

#[test]
fn a_panic_is_recorded() {
    #[governed(blast_radius = "isolated")]
    fn panics() -> Result<(), Error> {
        std::panic::resume_unwind(Box::new("on purpose"))
    }
    let gate = TestGate::new();
    assert!(gate.in_scope(|| std::panic::catch_unwind(|| panics().is_ok())).is_err());
    assert_eq!(endings(&gate), [Status::Panicked]);
}

#[test]
fn the_crate_can_go_by_another_name() {
    mod platform {
        pub use shani as governance;
    }

    #[platform::governance::governed(blast_radius = "isolated", crate = platform::governance)]
    fn renamed() -> Result<u8, Error> {
        Ok(1)
    }
    assert_eq!(TestGate::new().in_scope(renamed).unwrap(), 1);
}

#[tokio::test]
#[rustfmt::skip]
async fn a_body_on_one_line_trips_no_lint() {
    #[governed(blast_radius = "isolated")]
    fn blocking() -> Result<u8, Error> { Ok(1) }

    #[governed(blast_radius = "isolated")]
    async fn waiting() -> Result<u8, Error> { blocking() }

    assert_eq!(TestGate::new().scope(waiting()).await.unwrap(), 1);
}
