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

/// What pydantic keeps of a model beside its class.
const SLOTS: [&str; 4] =
    ["__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"];

enum Node {
    Shared(Py<PyAny>),
    /// A dictionary, and those of its values that are not shared.
    Dict(Py<PyDict>, Vec<(Py<PyAny>, Node)>),
    List(Vec<Node>),
    /// Its items are hashable, and taken for immutable.
    Set(Py<PyAny>),
    Model(Py<PyType>, Box<[Node; 4]>),
    /// Anything else is left to `copy.deepcopy`.
    Other(Py<PyAny>),
}

impl Node {
    fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        static MODEL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static ENUM: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = value.py();
        let is_scalar = value.is_none()
            || value.is_exact_instance_of::<PyString>()
            || value.is_exact_instance_of::<PyInt>()
            || value.is_exact_instance_of::<PyFloat>()
            || value.is_exact_instance_of::<PyBool>()
            || value.is_exact_instance_of::<PyBytes>();
        Ok(if is_scalar {
            Self::Shared(value.clone().unbind())
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let (shared, mut own) = (dict.copy()?, Vec::new());
            for (key, value) in dict.iter().filter(|(_, value)| !value.is_none()) {
                let node = Self::of(&value)?;
                if !matches!(node, Self::Shared(_)) {
                    shared.set_item(&key, py.None())?;
                    own.push((key.unbind(), node));
                }
            }
            Self::Dict(shared.unbind(), own)
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            Self::List(list.iter().map(|item| Self::of(&item)).collect::<PyResult<_>>()?)
        } else if value.is_exact_instance_of::<PySet>() {
            Self::Set(Self::Set(value.clone().unbind()).copy(py)?.unbind())
        } else if is_subtype(value, MODEL.import(py, "pydantic", "BaseModel")?) {
            let [a, b, c, d] =
                slot_names(py).each_ref().map(|name| Self::of(&value.getattr(name)?));
            Self::Model(value.get_type().unbind(), Box::new([a?, b?, c?, d?]))
        } else if is_subtype(value, ENUM.import(py, "enum", "Enum")?) {
            Self::Shared(value.clone().unbind())
        } else {
            Self::Other(Self::Other(value.clone().unbind()).copy(py)?.unbind())
        })
    }

    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(match self {
            Self::Shared(value) => value.bind(py).clone(),
            Self::Dict(dict, own) => {
                let copy = dict.bind(py).copy()?;
                own.iter().try_for_each(|(key, node)| copy.set_item(key, node.copy(py)?))?;
                copy.into_any()
            }
            Self::List(items) => {
                let copy = PyList::empty(py);
                items.iter().try_for_each(|item| copy.append(item.copy(py)?))?;
                copy.into_any()
            }
            // SAFETY: the set is alive, and the call returns a new reference or null. A set of names is
            // in no cycle, so the collector need not visit it, and a set may be untracked twice.
            Self::Set(set) => unsafe {
                let copy = Bound::from_owned_ptr_or_err(py, ffi::PySet_New(set.as_ptr()))?;
                ffi::PyObject_GC_UnTrack(copy.as_ptr().cast());
                copy
            },
            Self::Model(class, slots) => {
                // SAFETY: this is `object.__new__(class)`, for a class whose layout Python made.
                let copy = unsafe {
                    Bound::from_owned_ptr_or_err(
                        py,
                        ffi::PyType_GenericAlloc(class.as_ptr().cast(), 0),
                    )?
                };
                for (name, node) in slot_names(py).iter().zip(&**slots) {
                    let value = node.copy(py)?;
                    // SAFETY: this is `object.__setattr__`, on three objects that are alive.
                    if unsafe {
                        ffi::PyObject_GenericSetAttr(copy.as_ptr(), name.as_ptr(), value.as_ptr())
                    } != 0
                    {
                        return Err(PyErr::fetch(py));
                    }
                }
                copy
            }
            Self::Other(value) => {
                py.import("copy")?.call_method1(intern!(py, "deepcopy"), (value,))?
            }
        })
    }
}

/// `isinstance`, without the metaclass's slow hook.
fn is_subtype(value: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live type objects.
    unsafe { ffi::PyType_IsSubtype(value.get_type().as_type_ptr(), class.as_type_ptr()) != 0 }
}

fn slot_names(py: Python<'_>) -> &'static [Py<PyString>; 4] {
    static NAMES: PyOnceLock<[Py<PyString>; 4]> = PyOnceLock::new();
    NAMES.get_or_init(py, || SLOTS.map(|name| PyString::intern(py, name).unbind()))
}

/// An object as it is now. The object itself stays its owner's to change.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Template(Node);

#[pymethods]
impl Template {
    #[new]
    fn new(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Node::of(value).map(Self)
    }

    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.0.copy(py)
    }
}
