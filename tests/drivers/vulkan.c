// A Vulkan driver that passes all to the one in REAL_DRIVER, and fails on demand as a real GPU may.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Tests set these. Each counts down, and the failure happens as it reaches zero.
int drop_in;   // command buffers; one is dropped whole, as when memory runs out
int kill_in;   // dispatches of more than one group; one is ended with the rest of its buffer, as by a watchdog
int abort_in;  // pipelines; one aborts the process, as a shader that Apple's compiler rejects does
int is_lost;
uint32_t largest_buffer;  // if set, the device claims to be hardware, with this maxStorageBufferRange
uint64_t heap_bytes;
// And they read these.
int submits, waits, dispatches, uncommitted;

typedef void* (*Lookup)(void*, const char*);
static Lookup real_device_lookup;
static int (*real_submit)(void*, uint32_t, const void*, void*);
static int (*real_wait)(void*);
static int (*real_pipelines)(void*, void*, uint32_t, const void*, const void*, void*);
static void (*real_dispatch)(void*, uint32_t, uint32_t, uint32_t);
static void (*real_properties)(void*, uint32_t*);
static void (*real_memory)(void*, uint64_t*);
static int is_killed;

static int is_due(int* countdown) { return *countdown > 0 && --*countdown == 0; }

static int submit(void* queue, uint32_t count, const void* work, void* fence) {
    submits++;
    is_killed = uncommitted = 0;
    if (is_lost) return -4;  // VK_ERROR_DEVICE_LOST
    if (!is_due(&drop_in)) return real_submit(queue, count, work, fence);
    struct { uint64_t head[2]; uint64_t waits[3]; uint64_t buffer_count; uint64_t rest[3]; } hollow;  // VkSubmitInfo
    memcpy(&hollow, work, sizeof hollow);
    hollow.buffer_count = 0;  // its semaphores are still signalled
    return real_submit(queue, 1, &hollow, fence);
}

static int wait(void* queue) {
    waits++;
    return real_wait(queue);
}

static void dispatch(void* buffer, uint32_t x, uint32_t y, uint32_t z) {
    dispatches++, uncommitted++;
    is_killed |= x > 1 && is_due(&kill_in);
    if (!is_killed) real_dispatch(buffer, x, y, z);
}

static int pipelines(void* device, void* cache, uint32_t count, const void* infos, const void* allocator, void* made) {
    if (is_due(&abort_in)) abort();
    return real_pipelines(device, cache, count, infos, allocator, made);
}

static void properties(void* device, uint32_t* words) {
    real_properties(device, words);
    if (largest_buffer) words[4] = 2, words[81] = largest_buffer;  // a discrete GPU
}

static void memory(void* device, uint64_t* words) {
    real_memory(device, words);
    if (heap_bytes) words[33] = heap_bytes;
}

static void* device_lookup(void* device, const char* name);

static void* replaced(const char* name, void* real) {
#define REPLACE(vulkan_name, ours) \
    if (real && !strcmp(name, vulkan_name)) return real_##ours = real, ours;
    REPLACE("vkGetDeviceProcAddr", device_lookup)
    REPLACE("vkQueueSubmit", submit)
    REPLACE("vkQueueWaitIdle", wait)
    REPLACE("vkCmdDispatch", dispatch)
    REPLACE("vkCreateComputePipelines", pipelines)
    REPLACE("vkGetPhysicalDeviceProperties", properties)
    REPLACE("vkGetPhysicalDeviceMemoryProperties", memory)
    return real;
}

static void* device_lookup(void* device, const char* name) { return replaced(name, real_device_lookup(device, name)); }

static void* real(const char* name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }

void* vk_icdGetInstanceProcAddr(void* instance, const char* name) {
    return replaced(name, ((Lookup)real("vk_icdGetInstanceProcAddr"))(instance, name));
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
    return ((int (*)(uint32_t*))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
