//! What only the AWS SDK meets: signatures, credentials and regions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::future::ProvideCredentials as Loading;
use aws_sdk_sqs::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_sqs::config::{
    Builder, ConfigBag, Credentials, IdentityCache, Intercept, ProvideCredentials,
    RuntimeComponents,
};
use aws_sdk_sqs::error::BoxError;
use sqs_broker::{Broker, Clock, Faults};
use sqs_rpc_client::Execution::DidNotRun;
use sqs_rpc_client::{Client, FailureKind, SetupError, SqsTransport, Sweeper, TransportErrorKind};
use sqs_rpc_server::{Outcome, Server};
use tokio::time::{Instant, sleep};

use crate::world::{
    QUEUE, World, assert_fails, echo, sdk_config, sdk_transport, secs, start, until, work,
};

const IRELAND: &str = "https://sqs.eu-west-1.amazonaws.com/000000000000";

fn transport(config: Builder) -> SqsTransport {
    SqsTransport::new(aws_sdk_sqs::Client::from_conf(config.build()))
}

#[tokio::test]
async fn a_host_whose_clock_is_an_hour_slow_serves_calls_and_is_not_swept() {
    let faults = Faults::new().clock_skew(secs(3600));
    let broker = Broker::builder().faults(faults).access_key("test", "test");
    let (world, listener) = World::over_http_to(broker).await;
    let fresh = || sdk_transport(listener.url());
    let _serving = start(Server::builder(fresh(), QUEUE).create_queue().route(work)).await;
    let client = Client::connect(fresh()).await.unwrap();
    assert_eq!(client.service(QUEUE).await.unwrap().call(echo(1)).await.unwrap(), "1");
    assert_eq!(Sweeper::new(world.sqs()).sweep().await.unwrap().kept, 1);
}

#[tokio::test]
async fn access_keys_work_while_a_manual_clock_leaps() {
    for clock in [Clock::manual(), Clock::manual_at(std::time::UNIX_EPOCH + secs(1 << 30))] {
        let broker = Broker::builder().clock(clock.clone()).access_key("test", "test").build();
        let listener = broker.listen("127.0.0.1:0").await.unwrap();
        let sdk = aws_sdk_sqs::Client::from_conf(sdk_config().endpoint_url(listener.url()).build());
        for _ in 0..3 {
            sdk.list_queues().send().await.unwrap();
            clock.advance(secs(86_400));
        }
        assert_eq!(broker.request_count(), 3);
    }
}

/// Gives its credentials, or none, after a time.
#[derive(Debug)]
struct Provider {
    takes: Duration,
    works: bool,
    loads: Arc<AtomicUsize>,
}

impl ProvideCredentials for Provider {
    fn provide_credentials<'a>(&'a self) -> Loading<'a>
    where
        Self: 'a,
    {
        Loading::new(async {
            self.loads.fetch_add(1, Ordering::Relaxed);
            sleep(self.takes).await;
            // From here on there are sockets, which paused time would leap past.
            if self.works {
                tokio::time::resume();
                let expiry = SystemTime::now() + secs(3600);
                return Ok(Credentials::new("test", "test", None, Some(expiry), "slow"));
            }
            Err(CredentialsError::not_loaded("no profile"))
        })
    }
}

#[tokio::test(start_paused = true)]
async fn credentials_that_take_a_minute_are_loaded_once() {
    let (_world, listener) = World::over_http().await;
    let loads = Arc::default();
    let provider = Provider { takes: secs(60), works: true, loads: Arc::clone(&loads) };
    let sqs = transport(sdk_config().endpoint_url(listener.url()).credentials_provider(provider));
    Client::connect(sqs).await.unwrap().close().await.unwrap();
    assert_eq!(loads.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_client_with_no_credentials_at_all_is_told_to_check_them() {
    let (world, listener) = World::over_http().await;
    let config = Builder::new()
        .behavior_version_latest()
        .region(aws_sdk_sqs::config::Region::new("us-east-1"))
        .endpoint_url(listener.url());
    let error = Client::connect(transport(config)).await.unwrap_err().to_string();
    assert!(error.contains("nothing was sent, so check the AWS credentials"), "{error}");
    assert_eq!(world.broker.request_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn credentials_that_fail_or_hang_are_named_and_nothing_is_sent() {
    let advice = ["set AWS credentials, or check their provider", "AWS credentials"];
    for (takes, advice) in [secs(0), secs(9999)].into_iter().zip(advice) {
        let (world, listener) = World::over_http().await;
        let provider = Provider { takes, works: false, loads: Arc::default() };
        let config = sdk_config().endpoint_url(listener.url()).credentials_provider(provider);
        let started = Instant::now();
        let error = Client::connect(transport(config)).await.unwrap_err();
        let SetupError::Sqs { cause, .. } = &error else { panic!("{error}") };
        assert!(error.to_string().contains(advice), "{error}");
        assert_eq!(
            (cause.kind(), world.broker.request_count()),
            (TransportErrorKind::Unavailable, 0)
        );
        assert!(started.elapsed() < secs(125));
    }
}

/// Takes two seconds for each load, once it `is_slow`.
#[derive(Debug)]
struct Refreshing {
    is_slow: Arc<AtomicBool>,
}

impl ProvideCredentials for Refreshing {
    fn provide_credentials<'a>(&'a self) -> Loading<'a>
    where
        Self: 'a,
    {
        Loading::new(async {
            if self.is_slow.load(Ordering::Relaxed) {
                sleep(secs(2)).await;
            }
            Ok(Credentials::new("test", "test", None, None, "refreshing"))
        })
    }
}

#[tokio::test]
async fn a_call_that_ends_while_credentials_load_is_not_sent_late() {
    let (world, listener) = World::over_http().await;
    let queue = world.create_queue(QUEUE).await;
    let is_slow = Arc::<AtomicBool>::default();
    let config =
        sdk_config().endpoint_url(listener.url()).identity_cache(IdentityCache::no_cache());
    let sqs = transport(config.credentials_provider(Refreshing { is_slow: is_slow.clone() }));
    let client = Client::connect(sqs).await.unwrap();
    let service = client.service(QUEUE).await.unwrap();

    is_slow.store(true, Ordering::Relaxed);
    service.call(echo("late")).timeout(secs(1)).await.unwrap_err();
    // A provider that is slow every time does not keep a request from leaving for ever.
    service.send(echo("patient")).await.unwrap();
    assert_eq!(world.depth(&queue).await, 1);
}

#[tokio::test]
async fn a_missing_queue_of_another_region_is_told_with_both_regions() {
    let (world, _listener) = World::over_http().await;
    let absent = format!("{IRELAND}/absent");
    let error = world.server_on(world.sqs(), &absent).build().await.unwrap_err().to_string();
    assert!(error.contains("is in eu-west-1") && error.contains("us-east-1"), "{error}");

    let serving = world.serve().await;
    let (client, service) = world.connect().await;
    let call = client.service(&absent).await.unwrap().call(echo(1)).await;
    assert_fails(call, FailureKind::Refused, DidNotRun, "us-east-1");
    service.send(echo(1)).reply_to(format!("{IRELAND}/rpc-reply-1")).await.unwrap();
    until(async || serving.monitor.count(Outcome::Undeliverable) > 0).await;

    // An emulator has no regions, so there the URL is good for a queue of that name.
    let found = client.service(&format!("{IRELAND}/{QUEUE}")).await.unwrap();
    assert_eq!(found.call(echo(1)).await.unwrap(), "1");
}

/// Lets the SDK address and sign for AWS, and then sends to a broker on loopback.
#[derive(Debug)]
struct Divert(String);

impl Intercept for Divert {
    fn name(&self) -> &'static str {
        "Divert"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        Ok(context.request_mut().set_uri(self.0.as_str())?)
    }
}

#[tokio::test]
async fn on_aws_a_queue_of_another_region_is_not_mistaken_for_its_namesake() {
    let (world, listener) = World::over_http().await;
    let _serving = world.serve().await;
    let sqs = transport(sdk_config().interceptor(Divert(format!("{}/", listener.url()))));
    let client = Client::connect(sqs).await.unwrap();
    let call = async |origin: &str| {
        client.service(&format!("{origin}/{QUEUE}")).await.unwrap().call(echo(1)).await
    };
    assert_fails(call(IRELAND).await, FailureKind::Refused, DidNotRun, "is in eu-west-1");
    assert_eq!(world.run_count(), 0);
    assert_eq!(call(&IRELAND.replace("eu-west-1", "us-east-1")).await.unwrap(), "1");
}
