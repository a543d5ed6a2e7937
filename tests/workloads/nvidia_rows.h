// Compile-time checks of a catalog row's types against a prototype from NVIDIA's headers.
#pragma once
#include <cstddef>
#include <tuple>
#include <type_traits>

template <class Function> struct Prototype;
template <class Returned, class... Parameters> struct Prototype<Returned(Parameters...)> {
    using Result = Returned;
    static constexpr size_t count = sizeof...(Parameters);
    template <size_t index> using At = std::tuple_element_t<index, std::tuple<Parameters...>>;
};

template <class T> using Pointee = std::remove_pointer_t<T>;
template <class T> constexpr bool is_whole = std::is_integral_v<T> || std::is_enum_v<T>;

// One of these for each of the catalog's types.
template <class T> constexpr bool is_u8 = is_whole<T> && sizeof(T) == 1;
template <class T> constexpr bool is_u16 = is_whole<T> && sizeof(T) == 2;
template <class T> constexpr bool is_u32 = is_whole<T> && sizeof(T) == 4 && !std::is_signed_v<T>;
template <class T> constexpr bool is_i32 = std::is_same_v<T, int> || std::is_enum_v<T>;
template <class T> constexpr bool is_f32 = std::is_same_v<T, float>;
template <class T> constexpr bool is_u64 = !std::is_pointer_v<T> && sizeof(T) == 8;
// The driver's addresses and handles are `unsigned long long`, and its sizes are not.
template <class T>
constexpr bool is_ptr = std::is_pointer_v<T> || std::is_same_v<T, unsigned long long>;
template <class T> constexpr bool is_str = std::is_same_v<T, const char *>;
template <class T> constexpr bool is_dim3 = std::is_same_v<T, dim3>;
template <class T> constexpr bool is_cuda_copy = std::is_same_v<T, cudaMemcpyKind>;
template <class T> constexpr bool is_cuda_location = std::is_same_v<T, CUmemLocationType>;
template <class T> constexpr bool is_cuda_memory_type = std::is_same_v<T, CUmemorytype>;
#ifdef CUPTI_API_VERSION
template <class T> constexpr bool is_cupti_kind = std::is_same_v<T, CUpti_ActivityKind>;
template <class T> constexpr bool is_record = std::is_same_v<T, CUpti_Activity **>;
#endif

template <class T> constexpr bool is_output = std::is_pointer_v<T> && !std::is_const_v<Pointee<T>>;
