// The few calls of the CUDA runtime that examples/device.c makes, on the driver that the host shim
// plays.
#ifndef CUDA_RUNTIME_API_H
#define CUDA_RUNTIME_API_H

#include <stddef.h>

typedef int cudaError_t;
typedef struct CUstream_st* cudaStream_t;

enum { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxPushCurrent_v2(void* context);
int cuStreamCreate(cudaStream_t* stream, unsigned flags);
int cuMemAlloc_v2(void** memory, size_t bytes);
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, cudaStream_t stream);
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, cudaStream_t stream);
int cuGetErrorString(int error, const char** text);

// The example calls this first.
static inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  void* context;
  cudaError_t error = cuInit(0);
  if (!error) error = cuDevicePrimaryCtxRetain(&context, 0);
  if (!error) error = cuCtxPushCurrent_v2(context);
  return error ? error : cuStreamCreate(stream, 0);
}

static inline cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return cuMemAlloc_v2(memory, bytes);
}

static inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                          enum cudaMemcpyKind kind, cudaStream_t stream) {
  return kind == cudaMemcpyHostToDevice ? cuMemcpyHtoDAsync_v2(to, from, bytes, stream)
                                        : cuMemcpyDtoHAsync_v2(to, from, bytes, stream);
}

// The shim does everything at once.
static inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                                     enum cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, NULL);
}

static inline const char* cudaGetErrorString(cudaError_t error) {
  const char* text = "unknown error";
  cuGetErrorString(error, &text);
  return text;
}

#endif  // CUDA_RUNTIME_API_H
