//! The computation: AES-256-GCM.

use std::io;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};

const BLOCK: usize = 4096;

pub struct Cipher {
    aes: Aes256Gcm,
    serial: u64,
    plain: Vec<u8>,
    buffer: Vec<u8>,
}

impl Cipher {
    /// The key is no secret: nothing that it encrypts leaves this object.
    pub fn new() -> Self {
        let plain: Vec<_> = (0..BLOCK).map(|index| index as u8).collect();
        Self { aes: Aes256Gcm::new(&[7; 32].into()), serial: 0, buffer: plain.clone(), plain }
    }

    /// Encrypts a block, decrypts it, and checks both.
    pub fn do_block(&mut self) -> io::Result<()> {
        self.serial += 1;
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.serial.to_le_bytes());
        let (aes, nonce, buffer) = (&self.aes, nonce.into(), self.buffer.as_mut_slice());
        let tag = aes.encrypt_inout_detached(&nonce, &[], buffer.into());
        let was_scrambled = *buffer != self.plain;
        let is_authentic = tag
            .is_ok_and(|tag| aes.decrypt_inout_detached(&nonce, &[], buffer.into(), &tag).is_ok());
        let is_right = was_scrambled && is_authentic && *buffer == self.plain;
        is_right.then_some(()).ok_or_else(|| io::Error::other("a block came back wrong"))
    }
}
