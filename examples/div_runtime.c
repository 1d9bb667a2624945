/* A tiny ONNX runtime that speaks both forms of `--engine exec:COMMAND` (docs/exec.md).
 *
 *     cc -O2 -o div_runtime div_runtime.c
 *     onnxfuzz run div --engine exec:./div_runtime        (one process for each case)
 *     onnxfuzz run div --engine 'exec:./div_runtime -'    (one process for many cases)
 *
 * It runs a single Div of two inputs of one shape, in float32 or int32. To test your own runtime, replace
 * `load` and `run`. Compile with -DPLANTED to leave out the check for a zero divisor.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, ERROR = 1, UNSUPPORTED = 77 }; /* These are also the exit statuses of the simple form. */
enum { FLOAT = 1, INT32 = 6, MAX_RANK = 64 };
typedef struct { uint8_t *data; size_t size; } Bytes;
typedef struct { int type, rank; long dims[MAX_RANK]; Bytes bytes; } Tensor;

const char *message;
static int fail(int status, const char *why) { return message = why, status; }

/* ---- Just enough of protobuf. A real runtime has a parser of its own. ---- */

static uint64_t varint(Bytes *in) {
    uint64_t value = 0;
    for (int shift = 0; in->size && shift < 64; shift += 7) {
        value |= (uint64_t)(*in->data & 127) << shift;
        if (in->size--, *in->data++ < 128) break;
    }
    return value;
}

/* The nth occurrence of a field. `data` is NULL if there is none. An integer's value is in `size`. */
static Bytes field(Bytes in, unsigned number, int nth) {
    while (in.size) {
        uint64_t key = varint(&in), kind = key & 7, size = kind == 1 ? 8 : kind == 5 ? 4 : varint(&in);
        if (kind && size > in.size) break;
        if (key >> 3 == number && !nth--) return (Bytes){in.data, size};
        if (kind) in.data += size, in.size -= size;
    }
    return (Bytes){NULL, 0};
}

static int same(Bytes a, Bytes b) { return a.data && b.data && a.size == b.size && !memcmp(a.data, b.data, a.size); }

static void put_field(FILE *out, int key, uint64_t value) {
    for (fputc(key, out); value > 127; value >>= 7) fputc(value | 128, out);
    fputc(value, out);
}

/* ---- The runtime. ---- */

int load(Bytes model) {
    Bytes graph = field(model, 7, 0), node = field(graph, 1, 0);
    int plain = same(field(node, 4, 0), (Bytes){(uint8_t *)"Div", 3}) && !field(node, 7, 0).size &&
                !field(graph, 1, 1).data && !field(graph, 11, 2).data && !field(graph, 12, 1).data &&
                !field(graph, 5, 0).data && same(field(node, 2, 0), field(field(graph, 12, 0), 1, 0));
    for (int i = 0; i < 2; i++) plain &= same(field(node, 1, i), field(field(graph, 11, i), 1, 0));
    return plain ? OK : fail(UNSUPPORTED, "the model is not a single Div of its two inputs");
}

/* The result takes the place of `a`. */
int run(Tensor *a, const Tensor *b) {
    if (a->type != b->type) return fail(ERROR, "the operands differ in type");
    if (a->type != FLOAT && a->type != INT32) return fail(UNSUPPORTED, "the type is neither float32 nor int32");
    if (a->rank != b->rank || memcmp(a->dims, b->dims, a->rank * sizeof(long))) return fail(UNSUPPORTED, "broadcasting");
    for (size_t at = 0; at < a->bytes.size; at += 4) {
        union { float f; int32_t i; } x, y;
        memcpy(&x, a->bytes.data + at, 4), memcpy(&y, b->bytes.data + at, 4);
        if (a->type == INT32 && x.i == INT32_MIN && y.i == -1) return fail(ERROR, "the quotient overflows");
#ifndef PLANTED
        if (a->type == INT32 && y.i == 0) return fail(ERROR, "division by zero");
#endif
        if (a->type == INT32) x.i /= y.i; else x.f /= y.f;
        memcpy(a->bytes.data + at, &x, 4);
    }
    return OK;
}

static Bytes read_bytes(FILE *in, size_t size) {
    Bytes bytes = {malloc(size + 1), size};
    if (!bytes.data || fread(bytes.data, 1, size, in) != size) abort();
    return bytes;
}

/* ---- The simple form: one case, in a folder. ---- */

static Bytes read_file(const char *path) {
    FILE *in = fopen(path, "rb");
    if (!in || fseek(in, 0, SEEK_END)) perror(path), exit(2);
    long size = ftell(in);
    rewind(in);
    return read_bytes(in, size);
}

static Tensor read_tensor(const char *path) {
    Bytes proto = read_file(path), dim;
    Tensor x = {.type = field(proto, 2, 0).size, .bytes = field(proto, 9, 0)};
    while (x.rank < MAX_RANK && (dim = field(proto, 1, x.rank)).data) x.dims[x.rank++] = dim.size;
    return x;
}

static int run_folder(const char *folder) {
    if (chdir(folder)) return perror(folder), 2;
    int status = load(read_file("model.onnx"));
    if (status) return fprintf(stderr, "%s\n", message), status;
    Tensor a = read_tensor("test_data_set_0/input_0.pb"), b = read_tensor("test_data_set_0/input_1.pb");
    if ((status = run(&a, &b))) return fprintf(stderr, "%s\n", message), status;
    FILE *out = fopen("test_data_set_0/output_0.pb", "wb");
    if (!out) return perror("output_0.pb"), 2;
    for (int i = 0; i < a.rank; i++) put_field(out, 1 << 3, a.dims[i]);
    put_field(out, 2 << 3, a.type), put_field(out, 9 << 3 | 2, a.bytes.size);
    if (a.bytes.size) fwrite(a.bytes.data, 1, a.bytes.size, out);
    return fclose(out) ? 2 : OK;
}

/* ---- The fast form: many cases, on standard input and output. ---- */

static Tensor receive_tensor(void) {
    Tensor x;
    if (scanf("%d %zu %d", &x.type, &x.bytes.size, &x.rank) != 3 || x.rank > MAX_RANK) abort();
    for (int i = 0; i < x.rank; i++)
        if (scanf("%ld", &x.dims[i]) != 1) abort();
    getchar(); /* Exactly one newline comes before the data. */
    x.bytes = read_bytes(stdin, x.bytes.size);
    return x;
}

static int serve(void) {
    FILE *out = fdopen(dup(1), "wb");
    dup2(2, 1); /* Whatever the runtime prints now goes to standard error, and cannot spoil a reply. */
    fputs("onnxfuzz 1 1.0\n", out);
    for (char line[4096]; fflush(out), fgets(line, sizeof line, stdin);) {
        int status = OK;
        size_t size;
        if (sscanf(line, "load %zu", &size) == 1) {
            Bytes model = read_bytes(stdin, size);
            if (!(status = load(model))) fputs("ok 0\n", out);
            free(model.data);
        } else if (!strcmp(line, "run 2\n")) { /* `load` accepts only models with two inputs. */
            Tensor a = receive_tensor(), b = receive_tensor();
            if (!(status = run(&a, &b))) {
                fprintf(out, "ok 1\n%d %zu %d", a.type, a.bytes.size, a.rank);
                for (int i = 0; i < a.rank; i++) fprintf(out, " %ld", a.dims[i]);
                fputc('\n', out), fwrite(a.bytes.data, 1, a.bytes.size, out);
            }
            free(a.bytes.data), free(b.bytes.data);
        } else if (!strcmp(line, "free\n")) {
            fputs("ok 0\n", out); /* This runtime keeps nothing of a model. */
        } else {
            return fprintf(stderr, "unknown request: %s", line), 2;
        }
        if (status) fprintf(out, "%s %s\n", status == UNSUPPORTED ? "unsupported" : "error", message);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s FOLDER | -\n", argv[0]), 2;
    return strcmp(argv[1], "-") ? run_folder(argv[1]) : serve();
}
