//! HTTP and TLS set-up, shared by the hub client and the policy clients.

use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// Chooses `ring` for TLS: unlike the default, it builds without CMake.
#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
pub fn install_tls_provider() {
    // An error only says that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Trusts the system's certificates, as company proxies need, and leaves status codes to the caller.
pub fn http_config() -> ConfigBuilder<AgentScope> {
    install_tls_provider();
    let certificates = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> =
        certificates.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect();
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).build())
        .user_agent(concat!("vlaprof/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
}
