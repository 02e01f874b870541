//! Clients, servers and the broker together, through their public APIs.
//!
//! A scenario named in `on_both_transports!` runs in process on paused time, and through the AWS
//! SDK over loopback. One in `on_any_endpoint!` also holds on AWS, so it runs under
//! `Faults::like_aws()` too, and wherever `tests/endpoint/run` points it. Those that need minutes to
//! pass run only on paused time.

#![cfg(test)]

/// Makes two tests of each `async fn(World)`.
macro_rules! on_both_transports {
    (@tests $scenario:ident) => {
        #[tokio::test(start_paused = true)]
        async fn in_process() {
            super::$scenario(crate::world::World::in_process()).await;
        }

        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn over_http() {
            let (world, _listener) = crate::world::World::over_http().await;
            super::$scenario(world).await;
        }
    };
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            on_both_transports!(@tests $scenario);
        }
    )+};
}

/// Makes those two, and two more.
macro_rules! on_any_endpoint {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            on_both_transports!(@tests $scenario);

            #[tokio::test(start_paused = true)]
            async fn like_aws() {
                let faults = sqs_broker::Faults::like_aws();
                super::$scenario(crate::world::World::with_faults(faults)).await;
            }

            #[test]
            #[ignore = "tests/endpoint/run gives it an endpoint"]
            fn on_endpoint() {
                crate::endpoint::run(super::$scenario);
            }
        }
    )+};
}

mod access;
mod calls;
mod endpoint;
mod later;
mod long_work;
#[path = "../../../broker/tests/support/nodes.rs"]
mod nodes;
mod observing;
mod postgres;
mod queues;
mod serving;
mod simulation;
mod store;
mod world;
