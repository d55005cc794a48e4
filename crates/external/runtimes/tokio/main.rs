//! hotcold's `tokio` backend: server HOST PORT BYTES MODE THREADS [CERTIFICATE KEY].

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use http_body_util::Full;
use hyper::Response;
use hyper::body::Bytes;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::broadcast;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_tungstenite::tungstenite::Message;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How many broadcasts may wait for one connection.
const BROADCASTS: usize = 4096;

/// The kernel cuts this down to its own `somaxconn`.
const BACKLOG: u32 = 65_535;

#[derive(Clone)]
enum Mode {
    Http(Bytes),
    Echo,
    Broadcast(broadcast::Sender<Message>),
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, mode: Mode) -> Outcome {
    match mode {
        Mode::Http(body) => {
            let reply = |_| async { Ok::<_, Infallible>(Response::new(Full::new(body.clone()))) };
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(reply)).await?
        }
        Mode::Echo => {
            let mut socket = tokio_tungstenite::accept_async(stream).await?;
            while let Some(message) = socket.next().await.transpose()? {
                if message.is_text() || message.is_binary() {
                    socket.send(message).await?;
                }
            }
        }
        Mode::Broadcast(everyone) => {
            let mut socket = tokio_tungstenite::accept_async(stream).await?;
            let mut copies = everyone.subscribe();
            loop {
                tokio::select! {
                    copy = copies.recv() => socket.send(copy?).await?,
                    message = socket.next() => match message.transpose()? {
                        Some(it) if it.is_text() || it.is_binary() => _ = everyone.send(it)?,
                        Some(_) => {}
                        None => break,
                    },
                }
            }
        }
    }
    Ok(())
}

#[allow(deprecated, reason = "rustls prefers aws-lc to ring, which builds much faster")]
fn acceptor(certificate: &str, key: &str) -> Outcome<TlsAcceptor> {
    let (chain, key) =
        (vec![CertificateDer::from_pem_file(certificate)?], PrivateKeyDer::from_pem_file(key)?);
    Ok(Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key)?).into())
}

/// `TcpListener::bind` would leave room for only 128 connections.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn serve(host: String, port: u16, mode: Mode, tls: Option<TlsAcceptor>) -> Outcome {
    let listener = listen(SocketAddr::new(host.parse()?, port))?;
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let (mode, _) = (mode.clone(), stream.set_nodelay(true));
        // Two tasks, so that a plain connection does not carry the state of TLS.
        match tls.clone() {
            Some(tls) => {
                tokio::spawn(async move { converse(tls.accept(stream).await?, mode).await })
            }
            None => tokio::spawn(converse(stream, mode)),
        };
    }
}

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [host, port, size, mode, threads, files @ ..] = &arguments[..] else {
        return Err("too few arguments".into());
    };
    let mode = match mode.as_str() {
        "echo" => Mode::Echo,
        "broadcast" => Mode::Broadcast(broadcast::Sender::new(BROADCASTS)),
        _ => Mode::Http(vec![b'x'; size.parse()?].into()),
    };
    let tls = if let [certificate, key] = files { Some(acceptor(certificate, key)?) } else { None };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.parse()?)
        .enable_io()
        .build()?;
    // As a task, accepting runs on the worker threads too.
    runtime.block_on(runtime.spawn(serve(host.clone(), port.parse()?, mode, tls)))?
}
