//! What it takes for a value to have a binary form.

use bytes::Bytes;

use crate::{
    Error, Result,
    model::{
        Malformed,
        codec::{self, BorrowDecode},
    },
};

/// A list gets room for at most this many items before they have been read, since its count may be false.
const MOST_RESERVED_ITEMS: usize = 1024;

/// A value with a binary form.
pub(crate) trait Binary: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(reader: &mut Reader<'_>) -> Result<Self>;
}

/// Reads the values of a message one after another.
pub(crate) struct Reader<'a> {
    message: &'a Bytes,
    /// The end of `message` that has not been read.
    rest: &'a [u8],
}

pub(super) fn malformed(Malformed(why): Malformed) -> Error {
    Error::invalid(format!("the binary message is not valid: {why}"))
}

impl<'a> Reader<'a> {
    pub fn new(message: &'a Bytes) -> Self {
        Self { message, rest: message }
    }

    pub fn read<T: BorrowDecode<'a, ()>>(&mut self) -> Result<T> {
        let value;
        (value, self.rest) = codec::decode_prefix(self.rest).map_err(malformed)?;
        Ok(value)
    }

    /// Reads a size and that many bytes, which share the message's memory.
    pub fn read_bytes(&mut self) -> Result<Bytes> {
        let size_bytes = self.read()?;
        let bytes = self.rest.split_off(..size_bytes);
        Ok(self.message.slice_ref(bytes.ok_or_else(|| malformed(Malformed("it is cut short")))?))
    }

    /// Reads a count and that many items.
    pub fn read_list<T: Binary>(&mut self) -> Result<Vec<T>> {
        let count: usize = self.read()?;
        let mut items = Vec::with_capacity(count.min(MOST_RESERVED_ITEMS));
        for _ in 0..count {
            items.push(T::read(self)?);
        }
        Ok(items)
    }

    pub fn read_rest(&mut self) -> Bytes {
        self.message.slice_ref(std::mem::take(&mut self.rest))
    }

    pub fn read_rest_as_text(&mut self) -> Result<&'a str> {
        let text = str::from_utf8(std::mem::take(&mut self.rest));
        text.map_err(|_| malformed(Malformed("its JSON is not UTF-8")))
    }

    /// Reads the value that ends the message.
    pub fn read_last<T: Binary>(mut self) -> Result<T> {
        let value = T::read(&mut self)?;
        self.check_ended().map(|()| value)
    }

    pub fn check_ended(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(malformed(Malformed("bytes are left over"))) }
    }
}
