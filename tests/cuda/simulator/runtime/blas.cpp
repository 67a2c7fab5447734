// Plain loops in place of cuBLAS's matrix products, which are shipped as machine code. Matrices are column-major.

#include <cublas_api.h>

#include "machine.h"

namespace {

constexpr int VERSION = 130100;

struct Handle {
    cudaStream_t stream;
};

// One operand of a batch of products.
template <class T>
struct Matrices {
    T* values;
    long leading, stride;
    bool transposed;

    T& at(long matrix, long row, long column) const {
        return values[matrix * stride + (transposed ? column + row * leading : row + column * leading)];
    }
};

struct Shape {
    long rows, columns, terms, matrices;
};

// c = alpha * a * b + beta * c
template <class T>
void multiply(Shape shape, T alpha, Matrices<T> a, Matrices<T> b, T beta, Matrices<T> c) {
    for (long matrix = 0; matrix < shape.matrices; matrix++) {
        for (long column = 0; column < shape.columns; column++) {
            for (long row = 0; row < shape.rows; row++) {
                T sum = 0;
                for (long k = 0; k < shape.terms; k++) sum += a.at(matrix, row, k) * b.at(matrix, k, column);
                T& result = c.at(matrix, row, column);
                result = alpha * sum + (beta ? beta * result : 0);
            }
        }
    }
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    *handle = reinterpret_cast<cublasHandle_t>(new Handle{});
    return current_device().error ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    delete reinterpret_cast<Handle*>(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    reinterpret_cast<Handle*>(handle)->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) {
    *version = VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t* mode) {
    *mode = CUBLAS_POINTER_MODE_HOST;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t, cublasPointerMode_t mode) {
    return mode == CUBLAS_POINTER_MODE_HOST ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int rows, int columns, int terms,
    const void* alpha, const void* a, cudaDataType type, int a_leading, long long a_stride,
    const void* b, cudaDataType, int b_leading, long long b_stride,
    const void* beta, void* c, cudaDataType, int c_leading, long long c_stride,
    int matrices, cublasComputeType_t, cublasGemmAlgo_t) {
    if (type != CUDA_R_32F && type != CUDA_R_64F) return CUBLAS_STATUS_NOT_SUPPORTED;
    const auto submit = [&]<class T>(T) {
        Stream& stream = stream_of(reinterpret_cast<Handle*>(handle)->stream);
        log_event("launch", *stream.device, 0, "gemm");
        stream.submit(Kind::KERNEL, std::bind(multiply<T>, Shape{rows, columns, terms, matrices}, *(const T*)alpha,
                                              Matrices<T>{(T*)a, a_leading, a_stride, a_operation != CUBLAS_OP_N},
                                              Matrices<T>{(T*)b, b_leading, b_stride, b_operation != CUBLAS_OP_N},
                                              *(const T*)beta, Matrices<T>{(T*)c, c_leading, c_stride, false}));
        return cudaSuccess;
    };
    const cudaError_t error = in_context([&] { return type == CUDA_R_32F ? submit(float()) : submit(double()); });
    return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int rows, int columns, int terms,
    const void* alpha, const void* a, cudaDataType a_type, int a_leading, const void* b, cudaDataType b_type, int b_leading,
    const void* beta, void* c, cudaDataType c_type, int c_leading, cublasComputeType_t precision, cublasGemmAlgo_t method) {
    return cublasGemmStridedBatchedEx(handle, a_operation, b_operation, rows, columns, terms, alpha, a, a_type, a_leading, 0,
                                      b, b_type, b_leading, 0, beta, c, c_type, c_leading, 0, 1, precision, method);
}

}  // extern "C"
