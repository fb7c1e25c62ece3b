# Checked pointers into NumPy arrays, and scratch memory.
#
# Taking a pointer costs a quarter of making a typed memoryview, which matters on small problems.
# The caller must keep the array alive, so classes hold theirs in `owners`. None gives NULL.
#
# Uses: no other file.


cdef void* address(array, Py_ssize_t count, Py_ssize_t itemsize) except? NULL:
    """The start of a C-contiguous array. Raises unless it has `count` items of this size."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef bint fits = view.itemsize == itemsize and view.len >= count * itemsize
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"Expected at least {count} items of {itemsize} bytes.")
    return start


cdef inline double* doubles(array, Py_ssize_t count) except? NULL:
    return <double*> address(array, count, sizeof(double))


cdef inline Py_ssize_t* integers(array, Py_ssize_t count) except? NULL:
    return <Py_ssize_t*> address(array, count, sizeof(Py_ssize_t))


cdef class Scratch:
    """Zeroed memory for `count` doubles or integers, aligned to a cache line."""

    cdef void* allocation
    cdef void* start

    def __cinit__(self, Py_ssize_t count):
        # Eight more doubles leave room to round the start up to a multiple of 64 bytes.
        self.allocation = calloc(count + 8, sizeof(double))
        if self.allocation == NULL:
            raise MemoryError()
        self.start = <void*> ((<size_t> self.allocation + 63) // 64 * 64)

    cdef inline double* numbers(self) noexcept nogil:
        return <double*> self.start

    def __dealloc__(self):
        free(self.allocation)
