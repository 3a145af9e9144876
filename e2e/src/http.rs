//! Bare HTTP, so that a test can also send what no well-behaved client would.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

pub fn connect(address: &str) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    Ok(stream)
}

/// Fails unless the server's certificate is for `host` and signed by one of the CAs in `bundle`.
#[expect(deprecated, reason = "the provider that kube has installed will do")]
pub fn connect_tls(address: &str, host: &str, bundle: &[u8]) -> std::io::Result<Tls> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    let config = Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth());
    let mut tls = StreamOwned::new(
        ClientConnection::new(config, host.to_owned().try_into().unwrap()).unwrap(),
        connect(address)?,
    );
    tls.conn.complete_io(&mut tls.sock)?;
    Ok(tls)
}

pub fn head(request: &str, length: usize) -> String {
    format!("{request} HTTP/1.1\r\nhost: test\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

/// `request` is a method and a path.
pub fn send(mut stream: impl Read + Write, request: &str, body: &[u8]) -> (u16, String) {
    let _ = stream.write_all(head(request, body.len()).as_bytes()).and_then(|()| stream.write_all(body));
    receive(stream)
}

/// The status and the body. The status is 0 if the connection ends without an answer.
pub fn receive(mut stream: impl Read) -> (u16, String) {
    let mut bytes = Vec::new();
    let end = stream.read_to_end(&mut bytes);
    assert!(
        !end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
        "the server keeps the connection open"
    );
    let text = String::from_utf8_lossy(&bytes);
    let status = text.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(0);
    (status, text.split_once("\r\n\r\n").map_or("", |(_, body)| body).to_owned())
}
