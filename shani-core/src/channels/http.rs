//! The one set-up of an HTTP client, for channels and live contracts.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

/// The system's roots, so that a company's own authority is trusted. Reading them is slow.
static TLS: LazyLock<TlsConfig> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
});

/// A client that gives back a response of any status. It follows no redirect, which could take a
/// secret to a host that nobody chose.
pub fn agent(timeout: Duration) -> Agent {
    Agent::config_builder()
        .tls_config(TLS.clone())
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("shani/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

/// Why a request failed, without its URL, which may hold a credential.
pub fn describe(error: ureq::Error) -> String {
    match error {
        ureq::Error::BadUri(_) => "it is not a valid URL".to_owned(),
        other => other.to_string(),
    }
}
