//! A self-signed certificate that lasts as long as one server.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hotcold_model::{Context, Problem};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::scratch::Scratch;

/// The names of the two files, in the server's directory.
pub const CERTIFICATE: &str = "certificate.pem";
pub const KEY: &str = "key.pem";

pub struct Certificate {
    pub pem: String,
    pub path: PathBuf,
    pub key_path: PathBuf,
}

impl Certificate {
    /// Makes one with a new ECDSA key, which only this user may read.
    pub fn new(scratch: &Scratch, name: &str) -> Result<Self, Problem> {
        // rcgen's own choice is P-384, which few servers use, and which is many times dearer.
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).cannot("make a private key")?;
        let made = CertificateParams::new([name.into()]).and_then(|it| it.self_signed(&key));
        let (pem, key_path) = (made.cannot("make a certificate")?.pem(), scratch.path().join(KEY));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&key_path);
        file.and_then(|mut file| file.write_all(key.serialize_pem().as_bytes()))
            .cannot_with_remedy(
                "write a private key",
                "point TMPDIR at a directory with free space",
            )?;
        Ok(Self { path: scratch.write(CERTIFICATE, &pem)?, pem, key_path })
    }
}
