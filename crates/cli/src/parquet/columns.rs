//! Gathers rows into the columns of a Parquet file.

use std::{fs::File, sync::Arc};

use parquet::{
    basic::{Compression, ZstdLevel},
    data_type::{BoolType, ByteArray, ByteArrayType, Int64Type},
    errors::Result,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::parser::parse_message_type,
};

/// A group of rows is written once its values are about this large.
const GROUP_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Texts,
    Integer,
    /// Microseconds since 1970, in UTC.
    Time,
    Flag,
}

/// One value of a row. An `Integer` also fills a column of times.
pub enum Cell<'a> {
    Text(Option<&'a str>),
    Texts(Vec<&'a str>),
    Integer(Option<i64>),
    Flag(bool),
}

#[derive(Default)]
struct Column {
    /// Only one of these three has the values.
    texts: Vec<ByteArray>,
    integers: Vec<i64>,
    flags: Vec<bool>,
    /// Parquet's levels: 1 for a value and 0 for none, and 1 for a later item of a list and 0 for a new row.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

pub struct Table {
    file: SerializedFileWriter<File>,
    columns: Vec<(Kind, Column)>,
    size_bytes: usize,
}

impl Table {
    pub fn new(file: File, columns: &[(&str, Kind)]) -> Result<Self> {
        let fields = columns.iter().map(|(name, kind)| match kind {
            Kind::Text => format!("optional binary {name} (STRING);"),
            Kind::Texts => format!("required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"),
            Kind::Integer => format!("optional int64 {name};"),
            Kind::Time => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
            Kind::Flag => format!("optional boolean {name};"),
        });
        let schema =
            parse_message_type(&format!("message events {{ {} }}", String::from_iter(fields)))?;
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        Ok(Self {
            file: SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?,
            columns: columns.iter().map(|(_, kind)| (*kind, Column::default())).collect(),
            size_bytes: 0,
        })
    }

    /// Adds a row, which has a cell for each column.
    pub fn push<'a>(&mut self, row: impl IntoIterator<Item = Cell<'a>>) -> Result<()> {
        for ((_, column), cell) in self.columns.iter_mut().zip(row) {
            self.size_bytes += column.push(cell);
        }
        if self.size_bytes >= GROUP_BYTES { self.write_group() } else { Ok(()) }
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (kind, column) in &mut self.columns {
            let mut writer = group.next_column()?.expect("the schema has each column");
            std::mem::take(column).write(*kind, &mut writer)?;
            writer.close()?;
        }
        self.size_bytes = 0;
        group.close().map(drop)
    }

    /// Ends the file, with one pair in its metadata.
    pub fn finish(mut self, key: &str, value: Option<String>) -> Result<()> {
        if self.size_bytes > 0 {
            self.write_group()?;
        }
        self.file.append_key_value_metadata(KeyValue::new(key.into(), value));
        self.file.close().map(drop)
    }
}

impl Column {
    /// Returns about how much memory the cell takes.
    fn push(&mut self, cell: Cell<'_>) -> usize {
        let first_text = self.texts.len();
        match cell {
            Cell::Text(text) => {
                self.definitions.push(text.is_some().into());
                self.texts.extend(text.map(ByteArray::from));
            }
            Cell::Texts(texts) => {
                let level_count = texts.len().max(1);
                self.definitions
                    .extend(std::iter::repeat_n(i16::from(!texts.is_empty()), level_count));
                self.repetitions.extend((0..level_count).map(|index| i16::from(index > 0)));
                self.texts.extend(texts.into_iter().map(ByteArray::from));
            }
            Cell::Integer(integer) => {
                self.definitions.push(integer.is_some().into());
                self.integers.extend(integer);
            }
            Cell::Flag(flag) => {
                self.definitions.push(1);
                self.flags.push(flag);
            }
        }
        size_of::<ByteArray>() + self.texts[first_text..].iter().map(ByteArray::len).sum::<usize>()
    }

    fn write(self, kind: Kind, out: &mut SerializedColumnWriter<'_>) -> Result<usize> {
        let levels = Some(&self.definitions[..]);
        match kind {
            Kind::Text => out.typed::<ByteArrayType>().write_batch(&self.texts, levels, None),
            Kind::Texts => out.typed::<ByteArrayType>().write_batch(
                &self.texts,
                levels,
                Some(&self.repetitions),
            ),
            Kind::Integer | Kind::Time => {
                out.typed::<Int64Type>().write_batch(&self.integers, levels, None)
            }
            Kind::Flag => out.typed::<BoolType>().write_batch(&self.flags, levels, None),
        }
    }
}
