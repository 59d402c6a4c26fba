//! Makes copies of decoded pydantic objects, many times faster than decoding or `deepcopy`.
//!
//! A template records once where an object's mutable parts are. Each copy then makes just those,
//! and shares the strings, numbers and other values that nobody can change.

#![allow(unsafe_code)]

use pyo3::{
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyType},
};

/// The attributes in which pydantic keeps all the data of a model.
const SLOTS: [&str; 4] =
    ["__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"];

/// One value inside a template, and how to copy it.
enum Node {
    /// A value that cannot change, which all copies share.
    Shared(Py<PyAny>),
    Dict {
        /// All the keys in their order, with `None` in place of each value that must be copied.
        shared: Py<PyDict>,
        /// The items whose values must be copied.
        mutable: Vec<DictItem>,
    },
    List(Vec<Node>),
    /// A set. Its items are hashable, so they are assumed not to change, and copies share them.
    Set(Py<PyAny>),
    /// A pydantic model, with a node for each of `SLOTS`.
    Model {
        class: Py<PyType>,
        slots: Box<[Node; SLOTS.len()]>,
    },
    /// Anything else, which is left to `copy.deepcopy`.
    Other(Py<PyAny>),
}

struct DictItem {
    key: Py<PyAny>,
    value: Node,
}

impl Node {
    /// Records `value` as it is now. The node keeps no mutable part of it.
    fn new(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        static MODEL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static ENUM: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = value.py();
        if is_scalar(value) {
            Ok(Self::Shared(value.clone().unbind()))
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            Self::from_dict(dict)
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            Ok(Self::List(list.iter().map(|item| Self::new(&item)).collect::<PyResult<_>>()?))
        } else if value.is_exact_instance_of::<PySet>() {
            Ok(Self::Set(copy_set(value)?.unbind()))
        } else if is_subtype(value, MODEL.import(py, "pydantic", "BaseModel")?) {
            Self::from_model(value)
        } else if is_subtype(value, ENUM.import(py, "enum", "Enum")?) {
            Ok(Self::Shared(value.clone().unbind()))
        } else {
            Ok(Self::Other(deep_copy(value)?.unbind()))
        }
    }

    fn from_dict(dict: &Bound<'_, PyDict>) -> PyResult<Self> {
        let shared = dict.copy()?;
        let mut mutable = Vec::new();
        for (key, value) in dict.iter().filter(|(_, value)| !value.is_none()) {
            let value = Self::new(&value)?;
            if !matches!(value, Self::Shared(_)) {
                shared.set_item(&key, dict.py().None())?;
                mutable.push(DictItem { key: key.unbind(), value });
            }
        }
        Ok(Self::Dict { shared: shared.unbind(), mutable })
    }

    fn from_model(model: &Bound<'_, PyAny>) -> PyResult<Self> {
        let [fields, fields_set, extra, private] =
            slot_names(model.py()).each_ref().map(|name| Self::new(&model.getattr(name)?));
        let slots = Box::new([fields?, fields_set?, extra?, private?]);
        Ok(Self::Model { class: model.get_type().unbind(), slots })
    }

    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Shared(value) => Ok(value.bind(py).clone()),
            Self::Dict { shared, mutable } => {
                let copy = shared.bind(py).copy()?;
                for DictItem { key, value } in mutable {
                    copy.set_item(key, value.copy(py)?)?;
                }
                Ok(copy.into_any())
            }
            Self::List(items) => {
                let copy = PyList::empty(py);
                for item in items {
                    copy.append(item.copy(py)?)?;
                }
                Ok(copy.into_any())
            }
            Self::Set(set) => copy_set(set.bind(py)),
            Self::Model { class, slots } => copy_model(class.bind(py), &**slots),
            Self::Other(value) => deep_copy(value.bind(py)),
        }
    }
}

fn is_scalar(value: &Bound<'_, PyAny>) -> bool {
    value.is_none()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyBytes>()
}

/// Copies a set of field names, and hides the copy from the garbage collector. A set of names is in
/// no reference cycle, so the collector would only waste time on it.
fn copy_set<'py>(set: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the set is alive, and `PySet_New` returns a new reference or null. Python untracks a
    // set again when it frees it, which is allowed.
    unsafe {
        let copy = Bound::from_owned_ptr_or_err(set.py(), ffi::PySet_New(set.as_ptr()))?;
        ffi::PyObject_GC_UnTrack(copy.as_ptr().cast());
        Ok(copy)
    }
}

/// Makes a model without running pydantic's constructor or its `__setattr__`.
fn copy_model<'py>(class: &Bound<'py, PyType>, slots: &[Node]) -> PyResult<Bound<'py, PyAny>> {
    let py = class.py();
    // SAFETY: this is `object.__new__(class)`, for a class whose layout Python made.
    let copy = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(class.as_type_ptr(), 0))?
    };
    for (name, node) in slot_names(py).iter().zip(slots) {
        let value = node.copy(py)?;
        // SAFETY: this is `object.__setattr__`, on three objects that are alive.
        let status =
            unsafe { ffi::PyObject_GenericSetAttr(copy.as_ptr(), name.as_ptr(), value.as_ptr()) };
        if status != 0 {
            return Err(PyErr::fetch(py));
        }
    }
    Ok(copy)
}

fn deep_copy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    py.import("copy")?.call_method1(intern!(py, "deepcopy"), (value,))
}

/// Works as `isinstance` does, but skips the metaclass's `__instancecheck__`, which is slow.
fn is_subtype(value: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live type objects.
    unsafe { ffi::PyType_IsSubtype(value.get_type().as_type_ptr(), class.as_type_ptr()) != 0 }
}

fn slot_names(py: Python<'_>) -> &'static [Py<PyString>; SLOTS.len()] {
    static NAMES: PyOnceLock<[Py<PyString>; SLOTS.len()]> = PyOnceLock::new();
    NAMES.get_or_init(py, || SLOTS.map(|name| PyString::intern(py, name).unbind()))
}

/// A record of an object, from which copies are made. Later changes to the object do not affect it.
#[pyclass(frozen, generic, module = "sessiondb._native")]
pub struct Template(Node);

#[pymethods]
impl Template {
    #[new]
    fn new(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Node::new(value).map(Self)
    }

    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.0.copy(py)
    }
}
