/* The Python interface. Every check that memory safety rests on is made here. */
#include "kernels.h"

typedef struct {
    const char *name;
    const char *format; /* "B", "I" or "f" */
    int dimensions;
    PyObject *object;
    Py_buffer view;
} Array;

static bool require(bool condition, const char *name, const char *requirement)
{
    if (!condition)
        PyErr_Format(PyExc_ValueError, "%s must %s", name, requirement);
    return condition;
}

static size_t extent(const Array *array, int dimension)
{
    return (size_t)array->view.shape[dimension];
}

static bool has_extents(const Array *array, size_t a, size_t b, size_t c, size_t d)
{
    return extent(array, 0) == a && extent(array, 1) == b && extent(array, 2) == c &&
           extent(array, 3) == d;
}

static bool acquire(Array *array)
{
    Py_buffer *view = &array->view;
    const char *name = array->name;
    const bool floats = array->format[0] == 'f';
    const size_t item_size = array->format[0] == 'B' ? 1 : 4;
    const char *format = array->format;
    const char *type = item_size == 1 ? "hold uint8" : "hold aligned uint32";
    if (PyObject_GetBuffer(array->object, view, PyBUF_RECORDS_RO) < 0)
        return false;
    const char *found = view->format ? view->format : "B";
    if (format[0] == 'I' && found[0] == 'L') /* Windows' name for the same type */
        format = "L";
    return require(strcmp(found, format) == 0 &&
                       (size_t)view->itemsize == item_size && (uintptr_t)view->buf % item_size == 0,
                   name, floats ? "hold aligned float32" : type) &&
           require(view->ndim == array->dimensions, name, "have the right number of dimensions") &&
           require(PyBuffer_IsContiguous(view, 'C'), name, "be contiguous");
}

static bool overlap(const Py_buffer *a, const Py_buffer *b)
{
    const uintptr_t a_start = (uintptr_t)a->buf, b_start = (uintptr_t)b->buf;
    return a->len && b->len && a_start < b_start + (size_t)b->len &&
           b_start < a_start + (size_t)a->len;
}

/* The first `outputs` arrays are written to. Call release afterwards, whatever this returns. */
static bool acquire_all(Array *arrays, size_t count, size_t outputs)
{
    for (size_t i = 0; i < count; i++) {
        Array *array = &arrays[i];
        if (!acquire(array) ||
            !require(i >= outputs || !array->view.readonly, array->name, "be writable"))
            return false;
        for (size_t output = 0; output < smaller(i, outputs); output++)
            if (!require(!overlap(&arrays[output].view, &array->view), array->name,
                         "not overlap an output"))
                return false;
    }
    return true;
}

static PyObject *release(Array *arrays, size_t count)
{
    for (size_t i = 0; i < count; i++)
        PyBuffer_Release(&arrays[i].view);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* A converter for PyArg_ParseTuple. */
static int read_resources(PyObject *object, void *address)
{
    int level, threads, share_openmp;
    if (!require(PyTuple_Check(object), "resources", "be a tuple") ||
        !PyArg_ParseTuple(object, "iip", &level, &threads, &share_openmp) ||
        !require(level >= 0 && (size_t)level < supported_level_count(), "level",
                 "be one that this CPU supports") ||
        !require(threads > 0, "threads", "be positive"))
        return 0;
    *(Resources *)address = (Resources){(size_t)level, (size_t)threads, share_openmp != 0};
    return 1;
}

static PyObject *call_expand(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Array arrays[] = {
        {.name = "out", .format = "B", .dimensions = 2},
        {.name = "pixels", .format = "B", .dimensions = 1},
        {.name = "table", .format = "B", .dimensions = 2},
    };
    Array *out = &arrays[0], *pixels = &arrays[1], *table = &arrays[2];
    const size_t count = sizeof arrays / sizeof *arrays;
    Resources resources;
    if (!PyArg_ParseTuple(arguments, "OOOO&:expand", &pixels->object, &table->object, &out->object,
                          read_resources, &resources))
        return NULL;

    if (acquire_all(arrays, count, 1) &&
        require(extent(table, 0) == BYTE_VALUES, "table", "have 256 rows") &&
        require(extent(out, 0) == extent(pixels, 0) && extent(out, 1) == extent(table, 1), "out",
                "have a table row for each pixel") &&
        out->view.len > 0) {
        const Expansion expansion = {pixels->view.buf, table->view.buf, extent(out, 0),
                                     extent(out, 1), out->view.buf};
        if (!expand(expansion, resources))
            PyErr_NoMemory();
    }
    return release(arrays, count);
}

static bool read_axis(Axis *axis, size_t size, size_t kernel, Py_ssize_t stride, Py_ssize_t padding)
{
    if (!require(stride > 0, "stride", "be positive") ||
        !require(padding >= 0, "padding", "not be negative") ||
        !require((size_t)padding <= (PY_SSIZE_T_MAX - size) / 2, "padding", "not overflow"))
        return false;
    const size_t padded = size + 2 * (size_t)padding;
    if (!require(kernel <= padded, "the kernel", "fit in the padded image"))
        return false;
    *axis = (Axis){size, kernel, (size_t)stride, (size_t)padding,
                   (padded - kernel) / (size_t)stride + 1};
    return true;
}

static PyObject *call_folded_conv(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Array arrays[] = {
        {.name = "out", .format = "f", .dimensions = 4},
        {.name = "images", .format = "B", .dimensions = 4},
        {.name = "folded", .format = "f", .dimensions = 5},
        {.name = "bias", .format = "f", .dimensions = 1},
    };
    Array *out = &arrays[0], *images = &arrays[1], *folded = &arrays[2], *bias = &arrays[3];
    Py_ssize_t stride[2], padding[2];
    Resources resources;
    if (!PyArg_ParseTuple(arguments, "OOO(nn)(nn)OO&:folded_conv", &images->object, &folded->object,
                          &bias->object, &stride[0], &stride[1], &padding[0], &padding[1],
                          &out->object, read_resources, &resources))
        return NULL;

    const bool biased = bias->object != Py_None;
    const size_t count = sizeof arrays / sizeof *arrays - !biased;
    if (!acquire_all(arrays, count, 1))
        return release(arrays, count);

    Convolution conv = {
        .images = images->view.buf,
        .table = folded->view.buf,
        .bias = bias->view.buf,
        .out = out->view.buf,
        .count = extent(images, 0),
        .planes = extent(images, 1),
        .channels = extent(folded, 4),
    };
    const size_t entries = (size_t)folded->view.len / sizeof(float);
    if (require(extent(folded, 0) == FOLDED_ROWS && entries > 0, "folded", "come from fold") &&
        require(entries <= UINT32_MAX, "folded", "have fewer than 2**32 entries") &&
        require(extent(folded, 1) == conv.planes, "images", "have as many planes as folded") &&
        require(!biased || extent(bias, 0) == conv.channels, "bias", "have a value a channel") &&
        read_axis(&conv.y, extent(images, 2), extent(folded, 2), stride[0], padding[0]) &&
        read_axis(&conv.x, extent(images, 3), extent(folded, 3), stride[1], padding[1]) &&
        require(has_extents(out, conv.count, conv.y.out_size, conv.x.out_size, conv.channels),
                "out", "have the convolution's shape, channels last") &&
        conv.count > 0 && !folded_conv(conv, resources))
        PyErr_NoMemory();
    return release(arrays, count);
}

static PyObject *call_pooled_conv(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Array arrays[] = {
        {.name = "pooled", .format = "f", .dimensions = 4},
        {.name = "winners", .format = "f", .dimensions = 4},
        {.name = "tables", .format = "f", .dimensions = 6},
        {.name = "fields", .format = "f", .dimensions = 4},
        {.name = "images", .format = "B", .dimensions = 4},
    };
    Array *pooled = &arrays[0], *winners = &arrays[1], *tables = &arrays[2], *fields = &arrays[3];
    Array *images = &arrays[4];
    const size_t count = sizeof arrays / sizeof *arrays;
    Py_ssize_t padding[2];
    int is_backward;
    Resources resources;
    if (!PyArg_ParseTuple(arguments, "OOO(nn)OOpO&:pooled_conv", &images->object, &tables->object,
                          &fields->object, &padding[0], &padding[1], &pooled->object,
                          &winners->object, &is_backward, read_resources, &resources))
        return NULL;
    if (!acquire_all(arrays, count, count - 1))
        return release(arrays, count);

    Pooling conv = {
        .images = images->view.buf,
        .tables = tables->view.buf,
        .fields = fields->view.buf,
        .pooled = pooled->view.buf,
        .winners = winners->view.buf,
        .count = extent(images, 0),
        .planes = extent(images, 1),
        .channels = extent(tables, 5),
        .field_count = extent(fields, 0),
        .is_backward = is_backward != 0,
    };
    const Axis *y = &conv.y, *x = &conv.x;
    if (require(tables->view.len > 0 && extent(tables, 0) == (is_backward ? conv.field_count : 1) &&
                    extent(tables, 1) == BYTE_VALUES && extent(tables, 2) == conv.planes,
                "tables", "have a window for each plane and byte value") &&
        read_axis(&conv.y, extent(images, 2), extent(tables, 3), 1, padding[0]) &&
        read_axis(&conv.x, extent(images, 3), extent(tables, 4), 1, padding[1]) &&
        require(conv.field_count > 0 &&
                    has_extents(fields, conv.field_count, y->out_size, x->out_size, conv.channels),
                "fields", "have the convolution's shape, channels last") &&
        require(has_extents(pooled, conv.count, y->out_size / 2, x->out_size / 2, conv.channels) &&
                    winners->view.len == pooled->view.len,
                "pooled and winners", "have half the convolution's height and width") &&
        !pooled_conv(conv, resources))
        PyErr_NoMemory();
    return release(arrays, count);
}

static PyObject *call_add_noise(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Array arrays[] = {
        {.name = "out", .format = "f", .dimensions = 3},
        {.name = "images", .format = "B", .dimensions = 2},
        {.name = "words", .format = "I", .dimensions = 3},
        {.name = "last_words", .format = "I", .dimensions = 1},
    };
    Array *out = &arrays[0], *images = &arrays[1], *words = &arrays[2], *table = &arrays[3];
    const size_t count = sizeof arrays / sizeof *arrays;
    Resources resources;
    if (!PyArg_ParseTuple(arguments, "OOOOO&:add_noise", &images->object, &words->object,
                          &table->object, &out->object, read_resources, &resources))
        return NULL;
    if (!acquire_all(arrays, count, 1))
        return release(arrays, count);

    const Noising noising = {
        .images = images->view.buf,
        .words = words->view.buf,
        .last_words = table->view.buf,
        .out = out->view.buf,
        .count = extent(words, 0),
        .copies = extent(words, 1),
        .values = extent(words, 2),
        .cells = extent(table, 0),
    };
    if (require(noising.cells > 0 && noising.cells <= UINT16_MAX &&
                    noising.last_words[noising.cells - 1] == UINT32_MAX,
                "last_words", "have fewer than 2**16 cells, and end in 2**32 - 1") &&
        require(extent(images, 0) == noising.count && extent(images, 1) == noising.values &&
                    out->view.len == words->view.len,
                "words and out", "have an entry for each value of each copy") &&
        out->view.len > 0 && !add_noise(noising, resources))
        PyErr_NoMemory();
    return release(arrays, count);
}

static PyObject *call_levels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    const Py_ssize_t count = (Py_ssize_t)supported_level_count();
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(LEVELS[i]->name);
        if (!name || PyTuple_SetItem(names, i, name) < 0)
            Py_CLEAR(names);
    }
    return names;
}

static PyMethodDef methods[] = {
    {"expand", call_expand, METH_VARARGS, "Write each pixel's table row to out."},
    {"folded_conv", call_folded_conv, METH_VARARGS, "Write each window's summed lookups to out."},
    {"pooled_conv", call_pooled_conv, METH_VARARGS, "Convolve and pool, or find the gradients."},
    {"add_noise", call_add_noise, METH_VARARGS, "Write each image's noisy copies to out."},
    {"levels", call_levels, METH_NOARGS, "This CPU's instruction sets, narrowest first."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void)
{
    find_openmp();
    return PyModuleDef_Init(&definition);
}
