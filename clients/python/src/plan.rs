//! Plans, which say what Python object each part of an event's JSON becomes.
//!
//! `sessiondb/adk/_plan.py` makes them from the schema of the installed pydantic models, and
//! `src/builder.rs` follows them.

use std::sync::Arc;

use pyo3::{
    prelude::*,
    types::{PyDict, PyString, PyType},
};

pub enum Node {
    /// Any JSON, as `json.loads` reads it.
    Any,
    Text,
    Integer,
    Float,
    Boolean,
    Nullable(Plan),
    List(Plan),
    /// With text for keys.
    Dict(Plan),
    /// The value is built, and then passed through a function.
    Then(Plan, Py<PyAny>),
    Model(Model),
}

pub struct Model {
    pub class: Py<PyType>,
    pub fields: Vec<Field>,
    /// Every field in its order, with its default if copies can share that.
    pub defaults: Py<PyDict>,
    /// The fields that have a `make_default`, by their index.
    pub fields_to_make: Vec<usize>,
    /// Keys that are passed over. Any other key that is no field's name is left to pydantic.
    pub ignored_keys: Vec<String>,
    /// Whether an object with a null in it is left to pydantic.
    pub refuses_null: bool,
    pub has_post_init: bool,
}

#[derive(FromPyObject)]
pub struct Field {
    pub key: String,
    /// The same text, interned.
    pub name: Py<PyString>,
    pub plan: Plan,
    /// Gives the field's value if the JSON has none, or raises. `None` if the default is shared.
    pub make_default: Option<Py<PyAny>>,
}

#[pyclass(frozen, from_py_object, module = "sessiondb._native")]
#[derive(Clone)]
pub struct Plan(pub Arc<Node>);

#[pymethods]
impl Plan {
    /// The plan for a pydantic schema of this type, which has no constraints. `None` if there is none.
    #[staticmethod]
    fn plain(schema_type: &str) -> Option<Self> {
        let node = match schema_type {
            "any" => Node::Any,
            "str" => Node::Text,
            "int" => Node::Integer,
            "float" => Node::Float,
            "bool" => Node::Boolean,
            _ => return None,
        };
        Some(Self(node.into()))
    }

    fn or_none(&self) -> Self {
        Self(Node::Nullable(self.clone()).into())
    }

    fn in_list(&self) -> Self {
        Self(Node::List(self.clone()).into())
    }

    fn in_dict(&self) -> Self {
        Self(Node::Dict(self.clone()).into())
    }

    fn then(&self, function: Py<PyAny>) -> Self {
        Self(Node::Then(self.clone(), function).into())
    }

    #[staticmethod]
    #[pyo3(signature = (class, fields, defaults, *, ignored_keys, refuses_null, has_post_init))]
    fn model(
        class: Py<PyType>,
        fields: Vec<Field>,
        defaults: Py<PyDict>,
        ignored_keys: Vec<String>,
        refuses_null: bool,
        has_post_init: bool,
    ) -> Self {
        let indexes = 0..fields.len();
        let fields_to_make =
            indexes.filter(|&index| fields[index].make_default.is_some()).collect();
        let model = Model {
            class,
            fields,
            defaults,
            fields_to_make,
            ignored_keys,
            refuses_null,
            has_post_init,
        };
        Self(Node::Model(model).into())
    }
}
