// EXPORT(name) describes a kernel to the runtime, and its parameters' types to modules.py.

#include <type_traits>
#include <utility>

// NumPy's code for a type. A struct is taken for a row of int64.
template <class T>
constexpr char type_code() {
    if (std::is_same_v<T, bool>) return '?';
    if (std::is_same_v<T, int>) return 'i';
    if (std::is_same_v<T, unsigned>) return 'I';
    if (std::is_same_v<T, long long> || std::is_class_v<T>) return 'q';
    if (std::is_same_v<T, float>) return 'f';
    return std::is_same_v<T, double> ? 'd' : 'V';
}

template <auto kernel>
struct Signature;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Signature<kernel> {
    static constexpr int count = sizeof...(Parameters);
    static constexpr int bytes[] = {sizeof(Parameters)...};

    static void list_parameters(void (*note)(char code, bool is_pointer)) {
        (note(type_code<std::remove_cv_t<std::remove_pointer_t<Parameters>>>(), std::is_pointer_v<Parameters>), ...);
    }

    template <std::size_t... places>
    static void call(void** arguments, std::index_sequence<places...>) {
        kernel(*static_cast<Parameters*>(arguments[places])...);
    }

    static void run_thread(void** arguments) { call(arguments, std::index_sequence_for<Parameters...>()); }
};

#define EXPORT(function)                                                                                           \
    extern "C" void parameters_of_##function(void (*note)(char, bool)) { Signature<function>::list_parameters(note); } \
    extern "C" const Kernel kernel_##function = {                                                                  \
        .name = #function,                                                                                         \
        .run_thread = Signature<function>::run_thread,                                                             \
        .parameter_count = Signature<function>::count,                                                             \
        .parameter_bytes = Signature<function>::bytes,                                                             \
        .interleaved = true,                                                                                       \
        .strict_barriers = true,                                                                                   \
        .shared = __start_shared_memory,                                                                           \
        .shared_end = __stop_shared_memory,                                                                        \
    };
