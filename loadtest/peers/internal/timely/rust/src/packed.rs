//! A container of length-prefixed records. With `Vec<Vec<u8>>`, Timely would
//! allocate for each record and serialise it byte by byte. This one is sent with
//! a single copy, and is read in place in Timely's own receive buffer.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use timely::bytes::arc::Bytes;
use timely::container::{DrainContainer, PushInto, SizableContainer};
use timely::dataflow::channels::ContainerBytes;
use timely::Accountable;

/// The bytes at which a container is full. Timely makes containers with `Default`.
pub static CAPACITY: AtomicUsize = AtomicUsize::new(0);

const PREFIX: usize = 4;
/// On the wire, the count of records and their length in bytes come first.
const HEADER: usize = 16;

#[derive(Clone, Default)]
pub struct Packed {
    count: i64,
    written: Vec<u8>,
    received: Option<Bytes>,
}

impl Packed {
    pub fn bytes(&self) -> &[u8] {
        self.received.as_deref().unwrap_or(&self.written)
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.written.clear();
        self.received = None;
    }
}

pub struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (prefix, rest) = self.0.split_first_chunk::<PREFIX>()?;
        let (record, rest) = rest.split_at(u32::from_le_bytes(*prefix) as usize);
        self.0 = rest;
        Some(record)
    }
}

impl Accountable for Packed {
    fn record_count(&self) -> i64 {
        self.count
    }
}

impl DrainContainer for Packed {
    type Item<'a> = &'a [u8];
    type DrainIter<'a> = Records<'a>;

    fn drain(&mut self) -> Records<'_> {
        Records(self.bytes())
    }
}

impl PushInto<&[u8]> for Packed {
    #[inline]
    fn push_into(&mut self, record: &[u8]) {
        self.written.extend_from_slice(&(record.len() as u32).to_le_bytes());
        self.written.extend_from_slice(record);
        self.count += 1;
    }
}

impl SizableContainer for Packed {
    #[inline]
    fn at_capacity(&self) -> bool {
        self.written.len() >= CAPACITY.load(Ordering::Relaxed)
    }

    #[inline]
    fn ensure_capacity(&mut self, stash: &mut Option<Self>) {
        if self.written.capacity() == 0 {
            *self = stash.take().unwrap_or_default();
            self.clear();
            self.written.reserve(CAPACITY.load(Ordering::Relaxed) * 9 / 8);
        }
    }
}

impl ContainerBytes for Packed {
    fn from_bytes(mut bytes: Bytes) -> Self {
        let header: Bytes = bytes.extract_to(HEADER);
        let received: Bytes = bytes.extract_to(crate::word(&header, 8) as usize);
        Packed { count: crate::word(&header, 0) as i64, written: Vec::new(), received: Some(received) }
    }

    fn length_in_bytes(&self) -> usize {
        HEADER + self.bytes().len().next_multiple_of(8)
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let bytes: &[u8] = self.bytes();
        let padding: &[u8] = &[0; 8][..bytes.len().next_multiple_of(8) - bytes.len()];
        for part in [&self.count.to_le_bytes(), &(bytes.len() as u64).to_le_bytes(), bytes, padding] {
            writer.write_all(part).expect("Timely has made room");
        }
    }
}
