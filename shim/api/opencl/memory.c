/*
 * Charges buffers, images and SVM, and reports the cap. An object belongs to a context and may move
 * to any of its devices, so each of them is charged.
 */
#include "api/opencl/timing.h"
#include "api/opencl/view.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "job/memory/blocks.h"

#define MOST_CARDS 32 /* of one context */
#define LATE_CALLBACK_NS (10 * SG_MS)
#define WIDEST_PIXEL_BYTES 16

/*
 * A released object lives on while we hold the events of commands that used it. So release those,
 * and give the driver time to call the object's destructor callback.
 */
static void reclaim(struct sg_card *card)
{
	(void)card;
	sg_cl_collect();
	sg_thread_sleep(LATE_CALLBACK_NS);
}

static const struct sg_allocator allocator = {CL_MEM_OBJECT_ALLOCATION_FAILURE, reclaim};
SG_BLOCKS(blocks);

struct charges {
	size_t count;
	struct sg_charge at[MOST_CARDS];
};

static uint64_t key_of(const void *object, size_t card)
{
	return (uintptr_t)object * MOST_CARDS + card;
}

static void cancel(const struct charges *charges)
{
	for (size_t i = 0; i < charges->count; i++)
		sg_quota_cancel(&charges->at[i]);
}

static bool reserve(struct charges *charges, cl_context context, uint64_t bytes)
{
	cl_device_id ids[SG_MAX_GPUS];
	size_t size = 0;

	charges->count = 0;
	if (!context || !bytes ||
	    real_clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof ids, ids, &size))
		return true;
	for (size_t i = 0; i < size / sizeof(cl_device_id) && charges->count < MOST_CARDS; i++) {
		const struct sg_cl_device *device = sg_cl_device(ids[i]);
		struct sg_card *card = device && !device->is_on_rocr ? device->card : NULL;

		/* Sub-devices of one device are charged once. */
		for (size_t j = 0; j < charges->count && card; j++)
			card = charges->at[j].card == card ? NULL : card;
		if (!card)
			continue;
		charges->at[charges->count] =
			(struct sg_charge){.allocator = &allocator, .card = card, .bytes = bytes};
		if (!sg_quota_open_context(
			    (struct sg_charge){.allocator = &allocator,
		                               .card = card,
		                               .bytes = sg_quota_context_bytes(0)}) ||
		    !sg_quota_reserve(&charges->at[charges->count])) {
			cancel(charges);
			return false;
		}
		charges->count++;
	}
	return true;
}

static void refund(void *object, void *unused)
{
	struct sg_freeing freeing;

	(void)unused;
	for (size_t i = 0; i < MOST_CARDS; i++) {
		sg_blocks_take(&blocks, key_of(object, i), &freeing);
		if (!freeing.card)
			break;
		sg_quota_refund(freeing.card, freeing.bytes);
	}
}

/* Ends the reservations, whether or not the object was made. */
static void *commit(const struct charges *charges, void *object)
{
	if (!object)
		cancel(charges);
	for (size_t i = 0; object && i < charges->count; i++)
		sg_blocks_add(&blocks, key_of(object, i), &charges->at[i], 0);
	return object;
}

static void *commit_until_destroyed(const struct charges *charges, void *object)
{
	if (commit(charges, object) && charges->count &&
	    real_clSetMemObjectDestructorCallback(object, refund, NULL) != CL_SUCCESS)
		refund(object, NULL);
	return object;
}

/* If the card was full and the policy says to wait, this waits and returns true. */
static bool should_retry(struct charges *charges, cl_int code)
{
	return charges->count &&
	       (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES) &&
	       sg_quota_waits(charges->at);
}

/* Calls `function` under a reservation, and gives its object. Uses `context` and `code`. */
#define CREATE(bytes, function, ...)                                                     \
	({                                                                               \
		struct charges charges;                                                  \
		cl_int own = CL_SUCCESS;                                                 \
		void *object;                                                            \
                                                                                         \
		if (reserve(&charges, context, bytes)) {                                 \
			while (!(object = function(context, __VA_ARGS__, &own)) &&       \
			       should_retry(&charges, own))                              \
				;                                                        \
			sg_quota_stop_waiting();                                         \
			if (code)                                                        \
				*code = own;                                             \
			object = commit_until_destroyed(&charges, object);               \
		} else {                                                                 \
			object = sg_opencl_fail(CL_MEM_OBJECT_ALLOCATION_FAILURE, code); \
		}                                                                        \
		object;                                                                  \
	})

/* ---- Buffers and images. A sub-buffer costs nothing, so it has no wrapper. ---- */

void *on_clCreateBuffer(cl_context context, cl_ulong flags, size_t bytes, void *host, cl_int *code)
{
	return CREATE(bytes, real_clCreateBuffer, flags, bytes, host);
}

static bool is_imported(const cl_ulong *properties)
{
	return properties && *properties >= CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR &&
	       *properties <= CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR;
}

void *on_clCreateBufferWithProperties(cl_context context, const cl_ulong *properties,
                                      cl_ulong flags, size_t bytes, void *host, cl_int *code)
{
	return CREATE(is_imported(properties) ? 0 : bytes, real_clCreateBufferWithProperties,
	              properties, flags, bytes, host);
}

static uint64_t pixel_bytes(const struct sg_cl_image_format *format)
{
	/*
	 * Indexed from CL_R and from CL_SNORM_INT8. For a packed type, the entry is the size of a
	 * whole pixel, negated.
	 */
	static const uint8_t channels[] = {1, 1, 2, 2, 3, 4, 4, 4, 1, 1,
	                                   2, 3, 4, 1, 2, 3, 4, 4, 4, 4};
	static const int8_t channel_bytes[] = {1, 2, 1, 2, -2, -2, -4, 1, 2,
	                                       4, 1, 2, 4, 2,  4,  4,  -4};
	cl_uint order = format->order - CL_R, type = format->type - CL_SNORM_INT8;

	if (order >= SG_COUNT(channels) || type >= SG_COUNT(channel_bytes))
		return WIDEST_PIXEL_BYTES;
	return (uint64_t)(channel_bytes[type] < 0 ? -channel_bytes[type]
	                                          : channel_bytes[type] * channels[order]);
}

static uint64_t pixels_bytes(const struct sg_cl_image_format *format, size_t width, size_t height,
                             size_t layers)
{
	return format ? sg_times(sg_times(sg_times(pixel_bytes(format), width), height), layers)
	              : 0;
}

/* The fields that a kind of image does not use may hold anything. */
static uint64_t image_bytes(const struct sg_cl_image_format *format,
                            const struct sg_cl_image *image)
{
	if (!image || image->backing)
		return 0;
	switch (image->type) {
	case CL_MEM_OBJECT_IMAGE1D:
		return pixels_bytes(format, image->width, 1, 1);
	case CL_MEM_OBJECT_IMAGE1D_ARRAY:
		return pixels_bytes(format, image->width, 1, image->array_size);
	case CL_MEM_OBJECT_IMAGE2D:
		return pixels_bytes(format, image->width, image->height, 1);
	case CL_MEM_OBJECT_IMAGE2D_ARRAY:
		return pixels_bytes(format, image->width, image->height, image->array_size);
	case CL_MEM_OBJECT_IMAGE3D:
		return pixels_bytes(format, image->width, image->height, image->depth);
	default:
		return 0;
	}
}

void *on_clCreateImage(cl_context context, cl_ulong flags, const struct sg_cl_image_format *format,
                       const struct sg_cl_image *image, void *host, cl_int *code)
{
	return CREATE(image_bytes(format, image), real_clCreateImage, flags, format, image, host);
}

void *on_clCreateImageWithProperties(cl_context context, const cl_ulong *properties, cl_ulong flags,
                                     const struct sg_cl_image_format *format,
                                     const struct sg_cl_image *image, void *host, cl_int *code)
{
	return CREATE(is_imported(properties) ? 0 : image_bytes(format, image),
	              real_clCreateImageWithProperties, properties, flags, format, image, host);
}

void *on_clCreateImage2D(cl_context context, cl_ulong flags,
                         const struct sg_cl_image_format *format, size_t width, size_t height,
                         size_t pitch, void *host, cl_int *code)
{
	return CREATE(pixels_bytes(format, width, height, 1), real_clCreateImage2D, flags, format,
	              width, height, pitch, host);
}

void *on_clCreateImage3D(cl_context context, cl_ulong flags,
                         const struct sg_cl_image_format *format, size_t width, size_t height,
                         size_t depth, size_t row_pitch, size_t slice_pitch, void *host,
                         cl_int *code)
{
	return CREATE(pixels_bytes(format, width, height, depth), real_clCreateImage3D, flags,
	              format, width, height, depth, row_pitch, slice_pitch, host);
}

/* ---- SVM, which has no code for a failure and no callback for its end ---- */

void *on_clSVMAlloc(cl_context context, cl_ulong flags, size_t bytes, cl_uint alignment)
{
	struct charges charges;

	return reserve(&charges, context, bytes)
	               ? commit(&charges, real_clSVMAlloc(context, flags, bytes, alignment))
	               : NULL;
}

void on_clSVMFree(cl_context context, void *address)
{
	refund(address, NULL);
	real_clSVMFree(context, address);
}

/* If the program passes a function, that function frees the memory with clSVMFree. */
cl_int on_clEnqueueSVMFree(cl_command_queue queue, cl_uint count, void **addresses, void *function,
                           void *data, cl_uint wait_count, const cl_event *waits_for,
                           cl_event *event)
{
	cl_int code = real_clEnqueueSVMFree(queue, count, addresses, function, data, wait_count,
	                                    waits_for, event);

	for (cl_uint i = 0; code == CL_SUCCESS && !function && i < count; i++)
		refund(addresses[i], NULL);
	return code;
}

/* ---- Reports ---- */

static void report_free_kib(struct sg_card *card, size_t *kib, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t bytes = kib[i] * 1024;

		sg_quota_report(card, NULL, &bytes);
		kib[i] = bytes / 1024;
	}
}

cl_int on_clGetDeviceInfo(cl_device_id id, cl_uint question, size_t room, void *answer,
                          size_t *size)
{
	cl_int code = real_clGetDeviceInfo(id, question, room, answer, size);
	bool is_size =
		question == CL_DEVICE_GLOBAL_MEM_SIZE || question == CL_DEVICE_MAX_MEM_ALLOC_SIZE;

	if (code != CL_SUCCESS || !answer ||
	    (!is_size && question != CL_DEVICE_GLOBAL_FREE_MEMORY_AMD))
		return code;

	const struct sg_cl_device *device = sg_cl_device(id);

	if (device && is_size)
		sg_quota_report(device->card, answer, NULL);
	else if (device) /* the free memory, then its largest piece */
		report_free_kib(device->card, answer, sg_min(room / sizeof(size_t), 2));
	return code;
}
