//! The backup file: a first line, then records, each compressed and checked by itself.
//!
//! ```text
//! length, 4 bytes | the same inverted | LZ4 block of a postcard `Record` | SHA-256 of the last hash and the block
//! ```
//!
//! The hashes form a chain and the last record says that it is the last, so nothing can be changed, dropped, repeated
//! or cut off unnoticed. They guard against accidents, not against someone who can write the file.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::adapters::store::schema::Table;

const TITLE: &[u8] = b"agent-fix backup ";
const FORMAT: &[u8] = b"1\n";
/// Neither database can hold a larger value.
const MAX_RECORD_BYTES: usize = 1 << 30;

const CUT: &str = "the backup is cut short; copy it again, or use another";
pub const DAMAGED: &str = "the backup is damaged; copy it again, or use another";
pub const NEWER: &str = "a newer agent-fix wrote this backup; upgrade to restore it";

/// Stored by position, so the order of variants and fields is part of the format, here and in `Cell`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Start {
        taken_at: i64,
        migrations: Vec<String>,
    },
    Table(Table),
    /// Of the table before them.
    Rows(Vec<Vec<Cell>>),
    End,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

type Hash = [u8; 32];

fn chain(last: &Hash, block: &[u8]) -> Hash {
    Sha256::new().chain_update(last).chain_update(block).finalize().into()
}

pub struct Writer<W> {
    out: W,
    hash: Hash,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut writer = Self { out, hash: Hash::default() };
        writer.put(&[TITLE, FORMAT]).map(|()| writer)
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        let plain = postcard::to_stdvec(record)?;
        ensure!(plain.len() <= MAX_RECORD_BYTES, "a row is larger than 1 GiB");
        let block = lz4_flex::block::compress_prepend_size(&plain);
        let (length, hash) = (u32::try_from(block.len())?, chain(&self.hash, &block));
        self.hash = hash;
        self.put(&[&length.to_le_bytes(), &(!length).to_le_bytes(), &block, &hash])
    }

    fn put(&mut self, parts: &[&[u8]]) -> Result<()> {
        let written = parts.iter().try_for_each(|part| self.out.write_all(part));
        written.and_then(|()| self.out.flush()).context("cannot write the backup")
    }
}

pub struct Reader<R> {
    input: R,
    hash: Hash,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut reader = Self { input, hash: Hash::default() };
        ensure!(reader.at_most(TITLE.len())? == TITLE, "this is no file that `agent-fix backup` wrote");
        match &reader.exactly(FORMAT.len())?[..] {
            FORMAT => Ok(reader),
            [b'2'..=b'9', b'\n'] => bail!(NEWER),
            _ => bail!(DAMAGED),
        }
    }

    pub fn read(&mut self) -> Result<Record> {
        let (length, inverted) = (self.number()?, self.number()?);
        // Checked apart, so that a damaged length cannot have the rest of the file read into memory.
        ensure!(length == !inverted, DAMAGED);
        let block = self.exactly(length as usize)?;
        self.hash = chain(&self.hash, &block);
        ensure!(self.exactly(size_of::<Hash>())? == self.hash, DAMAGED);
        let size = block.first_chunk().map(|size| u32::from_le_bytes(*size) as usize);
        ensure!(size.is_some_and(|size| size <= MAX_RECORD_BYTES), DAMAGED);
        let plain = lz4_flex::block::decompress_size_prepended(&block).ok().context(DAMAGED)?;
        let record = postcard::from_bytes(&plain).ok().context(DAMAGED)?;
        ensure!(record != Record::End || self.at_most(1)?.is_empty(), DAMAGED);
        Ok(record)
    }

    fn number(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.exactly(4)?[..].try_into()?))
    }

    fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        Some(self.at_most(length)?).filter(|bytes| bytes.len() == length).context(CUT)
    }

    fn at_most(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![];
        io::copy(&mut self.input.by_ref().take(length as u64), &mut bytes).context("cannot read the backup")?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records() -> Vec<Record> {
        let row = |number| vec![Cell::Null, Cell::Integer(number), Cell::Real(0.1), Cell::Bytes(vec![0, 255])];
        vec![Record::Rows(vec![row(i64::MIN)]), Record::Rows(vec![row(1)]), Record::End]
    }

    /// With where each record ends.
    fn written() -> (Vec<u8>, Vec<usize>) {
        let mut writer = Writer::new(vec![]).unwrap();
        let ends = records().iter().map(|record| writer.write(record).map(|()| writer.out.len()).unwrap()).collect();
        (writer.out, ends)
    }

    fn read(bytes: &[u8]) -> Result<Vec<Record>> {
        let (mut reader, mut records) = (Reader::new(bytes)?, vec![]);
        while records.last() != Some(&Record::End) {
            records.push(reader.read()?);
        }
        Ok(records)
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let (whole, _) = written();
        assert_eq!(read(&whole).unwrap(), records());
        for position in 0..whole.len() {
            let complaint = read(&whole[..position]).unwrap_err().to_string();
            assert_eq!(complaint == CUT, position >= TITLE.len(), "{position}: {complaint}");
            for bit in 0..8 {
                let mut damaged = whole.clone();
                damaged[position] ^= 1 << bit;
                assert!(read(&damaged).is_err(), "byte {position}, bit {bit}");
            }
        }
    }

    #[test]
    fn whole_records_cannot_be_dropped_repeated_or_added() {
        let (whole, ends) = written();
        let dropped = [&whole[..ends[0]], &whole[ends[1]..]];
        let repeated = [&whole[..ends[1]], &whole[ends[0]..]];
        for parts in [dropped, repeated, [&whole, &whole]] {
            assert_eq!(read(&parts.concat()).unwrap_err().to_string(), DAMAGED);
        }
    }
}
