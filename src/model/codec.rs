//! Turns disk structs into bytes and back. The only module that calls bincode.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
pub(crate) use bincode::{BorrowDecode, Decode, Encode};

/// Says why stored bytes make no sense. Code that knows their file and offset makes an error of it.
#[derive(Debug)]
pub(crate) struct Malformed(pub &'static str);

/// Bounds what a damaged length can make the decoder allocate.
const LIMIT_BYTES: usize = 1 << 30;

const CONFIG: Configuration<LittleEndian, Varint, Limit<LIMIT_BYTES>> =
    bincode::config::standard().with_limit();

/// Appends `value` to `out`.
pub(crate) fn encode(value: &impl Encode, out: &mut Vec<u8>) {
    bincode::encode_into_std_write(value, out, CONFIG).expect("writing to a Vec cannot fail");
}

pub(crate) fn to_vec(value: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(64);
    encode(value, &mut bytes);
    bytes
}

/// Decodes the value at the start of `bytes`, and returns it with the bytes after it.
pub(crate) fn decode_prefix<'a, T: BorrowDecode<'a, ()>>(
    bytes: &'a [u8],
) -> Result<(T, &'a [u8]), Malformed> {
    let (value, used) = bincode::borrow_decode_from_slice(bytes, CONFIG)
        .map_err(|_| Malformed("the bytes cannot be decoded"))?;
    Ok((value, &bytes[used..]))
}

/// Decodes the value that fills `bytes`.
pub(crate) fn decode<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<T, Malformed> {
    match decode_prefix(bytes)? {
        (value, []) => Ok(value),
        _ => Err(Malformed("bytes are left over after decoding")),
    }
}

/// Stores a type as another: one function gives what is encoded, and one makes the type from what is decoded.
macro_rules! stored_as {
    ($name:ty, |$value:ident| $encoded:expr, $make:expr) => {
        impl bincode::Encode for $name {
            fn encode<E: bincode::enc::Encoder>(
                &self,
                encoder: &mut E,
            ) -> Result<(), bincode::error::EncodeError> {
                let $value = self;
                bincode::Encode::encode(&$encoded, encoder)
            }
        }

        impl<Context> bincode::Decode<Context> for $name {
            fn decode<D: bincode::de::Decoder<Context = Context>>(
                decoder: &mut D,
            ) -> Result<Self, bincode::error::DecodeError> {
                bincode::Decode::decode(decoder).map($make)
            }
        }

        bincode::impl_borrow_decode!($name);
    };
}

pub(crate) use stored_as;
