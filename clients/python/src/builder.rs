//! Builds pydantic objects from stored JSON in one pass, by following a [`Plan`].
//!
//! It builds only what it can be sure that pydantic would build alike. At anything else it gives up,
//! and the whole event goes to pydantic.

#![allow(unsafe_code)]

use std::hash::BuildHasher;

use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyException,
    ffi, intern,
    prelude::*,
    types::{PyDict, PyList, PySet, PyString},
};

use crate::{
    plan::{Model, Node, Plan},
    replies::{RawEvent, RawSession, python_json},
};

/// Texts up to this size are mostly keys, roles and names, which the events of a session repeat.
const SHORT_TEXT_BYTES: usize = 24;
const REMEMBERED_TEXTS: usize = 128;

/// Builds the events of a session. Those that the plan does not cover are passed to `fallback`.
#[pyfunction]
pub fn build_events<'py>(
    plan: &Plan,
    session: &RawSession,
    fallback: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyList>> {
    let py = fallback.py();
    let mut builder = Builder { py, short_texts: [const { None }; REMEMBERED_TEXTS] };
    let mut buffer = Vec::new();
    let events = PyList::empty(py);
    for event in &session.stored_events {
        let built = builder.document(plan, python_json(event, &mut buffer).as_bytes());
        events.append(match built {
            Ok(built) => built,
            // Such as Ctrl-C, in a function that the plan has called.
            Err(GaveUp(Some(error))) if !error.is_instance_of::<PyException>(py) => {
                return Err(error);
            }
            Err(_) => fallback.call1((RawEvent::new(py, event, &mut buffer)?,))?,
        })?;
    }
    Ok(events)
}

/// The JSON does not fit the plan, or Python has raised this.
struct GaveUp(Option<PyErr>);

impl From<PyErr> for GaveUp {
    fn from(error: PyErr) -> Self {
        Self(Some(error))
    }
}

impl From<JiterError> for GaveUp {
    fn from(_: JiterError) -> Self {
        Self(None)
    }
}

type Built<'py> = Result<Bound<'py, PyAny>, GaveUp>;

struct Builder<'py> {
    py: Python<'py>,
    /// The last text that had each hash.
    short_texts: [Option<Bound<'py, PyString>>; REMEMBERED_TEXTS],
}

impl<'py> Builder<'py> {
    /// The store has checked the JSON's depth, which bounds the recursion here.
    fn document(&mut self, plan: &Plan, json: &[u8]) -> Built<'py> {
        let mut json = Jiter::new(json).with_allow_inf_nan();
        let next = json.peek()?;
        let built = self.value(&plan.0, next, &mut json)?;
        json.finish()?;
        Ok(built)
    }

    /// `next` is the first character of the value.
    fn value(&mut self, node: &Node, next: Peek, json: &mut Jiter<'_>) -> Built<'py> {
        let py = self.py;
        Ok(match (node, next) {
            (Node::Then(plan, function), _) => {
                function.bind(py).call1((self.value(&plan.0, next, json)?,))?
            }
            (Node::Any | Node::Nullable(_), Peek::Null) => {
                json.known_null()?;
                py.None().into_bound(py)
            }
            (Node::Nullable(plan), _) => self.value(&plan.0, next, json)?,
            (Node::Any | Node::Text, Peek::String) => self.text(json.known_str()?).into_any(),
            (Node::Any | Node::Boolean, Peek::True | Peek::False) => {
                json.known_bool(next)?.into_bound_py_any(py)?
            }
            (Node::Any, Peek::Array) => self.list(node, json)?,
            (Node::List(items), Peek::Array) => self.list(&items.0, json)?,
            (Node::Any, Peek::Object) => self.dict(node, json)?,
            (Node::Dict(values), Peek::Object) => self.dict(&values.0, json)?,
            (Node::Model(model), Peek::Object) => self.model(model, json)?,
            (Node::Any | Node::Integer | Node::Float, _) => {
                match (node, json.known_number(next)?) {
                    (Node::Float, number) => f64::from(number).into_bound_py_any(py)?,
                    (_, NumberAny::Int(NumberInt::Int(integer))) => {
                        integer.into_bound_py_any(py)?
                    }
                    (Node::Any, NumberAny::Float(float)) => float.into_bound_py_any(py)?,
                    _ => return Err(GaveUp(None)),
                }
            }
            _ => return Err(GaveUp(None)),
        })
    }

    fn text(&mut self, text: &str) -> Bound<'py, PyString> {
        if text.len() > SHORT_TEXT_BYTES {
            return PyString::new(self.py, text);
        }
        let hash = foldhash::fast::FixedState::default().hash_one(text);
        match &mut self.short_texts[hash as usize % REMEMBERED_TEXTS] {
            Some(known) if *known == *text => known.clone(),
            slot => slot.insert(PyString::new(self.py, text)).clone(),
        }
    }

    fn list(&mut self, item: &Node, json: &mut Jiter<'_>) -> Built<'py> {
        let list = PyList::empty(self.py);
        let mut next_item = json.known_array()?;
        while let Some(next) = next_item {
            list.append(self.value(item, next, json)?)?;
            next_item = json.array_step()?;
        }
        Ok(list.into_any())
    }

    fn dict(&mut self, value: &Node, json: &mut Jiter<'_>) -> Built<'py> {
        let dict = PyDict::new(self.py);
        let mut next_key = json.known_object()?;
        while let Some(key) = next_key {
            let (key, next) = (self.text(key), json.peek()?);
            dict.set_item(key, self.value(value, next, json)?)?;
            next_key = json.next_key()?;
        }
        Ok(dict.into_any())
    }

    fn model(&mut self, model: &Model, json: &mut Jiter<'_>) -> Built<'py> {
        let (values, given) = (model.defaults.bind(self.py).copy()?, PySet::empty(self.py)?);
        let mut next_key = json.known_object()?;
        while let Some(key) = next_key {
            if let Some(field) = model.fields.iter().find(|field| field.key == key) {
                let next = json.peek()?;
                if next == Peek::Null && model.refuses_null {
                    return Err(GaveUp(None));
                }
                values.set_item(&field.name, self.value(&field.plan.0, next, json)?)?;
                given.add(&field.name)?;
            } else if model.ignored_keys.iter().any(|ignored| ignored == key) {
                json.next_skip()?;
            } else {
                return Err(GaveUp(None));
            }
            next_key = json.next_key()?;
        }
        for field in model.fields_to_make.iter().map(|&index| &model.fields[index]) {
            if let Some(make_default) = &field.make_default
                && !given.contains(&field.name)?
            {
                values.set_item(&field.name, make_default.call0(self.py)?)?;
            }
        }
        Ok(new_instance(model, values, given)?)
    }
}

/// Makes a model as pydantic does once it has validated the fields: with no constructor, and without
/// the class's own `__setattr__`.
fn new_instance<'py>(
    model: &Model,
    values: Bound<'py, PyDict>,
    given: Bound<'py, PySet>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = values.py();
    // SAFETY: this is `object.__new__(class)`, for a class whose layout Python made. And a set of names
    // is in no reference cycle, so the collector need not know it. Python untracks a set again when it
    // frees it, which is allowed.
    let instance = unsafe {
        ffi::PyObject_GC_UnTrack(given.as_ptr().cast());
        let class = model.class.bind(py).as_type_ptr();
        Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(class, 0))?
    };
    let none = py.None();
    for (name, value) in [
        (intern!(py, "__dict__"), values.as_ptr()),
        (intern!(py, "__pydantic_fields_set__"), given.as_ptr()),
        (intern!(py, "__pydantic_extra__"), none.as_ptr()),
        (intern!(py, "__pydantic_private__"), none.as_ptr()),
    ] {
        // SAFETY: this is `object.__setattr__`, on three objects that are alive.
        if unsafe { ffi::PyObject_GenericSetAttr(instance.as_ptr(), name.as_ptr(), value) } != 0 {
            return Err(PyErr::fetch(py));
        }
    }
    if model.has_post_init {
        instance.call_method1(intern!(py, "model_post_init"), (none,))?;
    }
    Ok(instance)
}
