// A stand-in for NVRTC that compiles a kernel for the host.
//
// If WARPLA_TEST_NVRTC names real libraries, with colons between, each must accept the kernel
// first. All but the last see only those for which `uses_a_new_name`. The last one's report of
// registers and spills is kept beside the result.
//
// SHIM_ARCHITECTURES lists the compute capabilities of another NVRTC, with spaces between.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;

enum Status { SUCCESS = 0, COMPILATION_FAILED = 6 };

std::vector<int> architectures() {
  const char* setting = std::getenv("SHIM_ARCHITECTURES");
  std::istringstream numbers(setting ? setting : "70 80 90");
  return {std::istream_iterator<int>(numbers), {}};
}

// As NVRTC does before 12.6.2.
void disturb_the_locale() {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  uselocale(plain);
  if (std::strcmp(std::setlocale(LC_NUMERIC, nullptr), "C")) std::setlocale(LC_NUMERIC, "C");
}

struct Program {
  std::string source, name, expression, log, library;
  std::vector<std::string> header_names, headers;
  std::string target{}, definitions{};

  // For cuModuleLoadData. As in NVRTC, a virtual architecture has no cubin.
  std::string image() const { return target + " " + library; }
  std::string cubin() const { return target.rfind("sm_", 0) == 0 ? image() : ""; }
};

std::vector<const char*> pointers(const std::vector<std::string>& strings) {
  std::vector<const char*> result;
  for (const std::string& string : strings) result.push_back(string.c_str());
  return result;
}

std::vector<void*> open_real_nvrtcs() {
  const char* setting = std::getenv("WARPLA_TEST_NVRTC");
  std::istringstream paths(setting ? setting : "");
  std::vector<void*> libraries;
  for (std::string path; std::getline(paths, path, ':');) {
    for (const auto& sibling : fs::directory_iterator(fs::path(path).parent_path()))
      if (sibling.path().filename().string().rfind("libnvrtc-builtins.so", 0) == 0)
        dlopen(sibling.path().c_str(), RTLD_NOW);
    if (!libraries.emplace_back(dlopen(path.c_str(), RTLD_NOW))) std::abort();
  }
  return libraries;
}

// Whether it is the first instance in its file with one of the words of its expression: a kernel's
// name, a type or a constant. Those that only combine known ones are unlikely to hold anything that
// compilers disagree on.
bool uses_a_new_name(const Program& program) {
  static std::mutex mutex;
  static std::set<std::string> known;
  const std::lock_guard lock(mutex);
  const size_t before = known.size();
  std::string words = program.expression;
  std::replace_if(
      words.begin(), words.end(), [](unsigned char c) { return !std::isalnum(c) && c != '_'; }, ' ');
  std::istringstream stream(words);
  for (std::string word; stream >> word;) known.insert(program.name + " " + word);
  return known.size() > before;
}

bool real_nvrtc_accepts(void* library, Program& program, std::vector<const char*> options) {
  const auto call = [=](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };
  // A file is compiled for one kernel at a time, which leaves constants of the others unused (177).
  options.insert(options.end(), {"--ptxas-options=--verbose", "--diag-suppress=177"});
  void* real;
  size_t size;
  call("nvrtcCreateProgram", &real, program.source.c_str(), program.name.c_str(),
       int(program.headers.size()), pointers(program.headers).data(),
       pointers(program.header_names).data());
  call("nvrtcAddNameExpression", real, program.expression.c_str());
  const int status = call("nvrtcCompileProgram", real, int(options.size()), options.data());
  call("nvrtcGetProgramLogSize", real, &size);
  program.log.resize(size - 1);
  call("nvrtcGetProgramLog", real, program.log.data());
  call("nvrtcDestroyProgram", &real);
  std::replace(program.log.begin(), program.log.end(), '\0', ' ');
  return status == 0 && program.log.find("warning") == std::string::npos;
}

bool host_compiler_accepts(Program& program) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(open_real_nvrtcs), &self);
  std::string folder = fs::absolute(self.dli_fname).parent_path() / "kernel-XXXXXX";
  if (!mkdtemp(folder.data())) return false;

  const std::string description = program.name + " " + program.expression;
  std::ofstream(folder + "/nvrtc.log") << description << "\n" << program.log;
  for (size_t i = 0; i < program.headers.size(); ++i)
    std::ofstream(folder + "/" + program.header_names[i]) << program.headers[i];
  std::ofstream(folder + "/kernel.cpp")
      << "#line 1 \"" << program.name << "\"\n"
      << program.source << "\nconstexpr auto KERNEL = " << program.expression << ";\n"
      << "extern \"C\" { __attribute__((visibility(\"default\"))) shim::Entry entry = "
         "shim::entry<KERNEL>(KERNEL, \""
      << description << "\"); }\n";

  // A kernel needs little of the standard libraries, and linking them takes a quarter of the time.
  const std::string command = "cd '" + folder + "' && ${CXX:-c++}" + program.definitions +
                              " -std=c++17 -O1 -g1 -shared -fPIC -fvisibility=hidden "
                              "-ffp-contract=off -fno-strict-aliasing -fno-threadsafe-statics "
                              "-include '" SHIM_FOLDER
                              "/device.h' kernel.cpp -pipe -nostdlib -lm -lgcc -o kernel.so "
                              "2>host.log";
  const bool built = std::system(command.c_str()) == 0;
  program.log = (std::stringstream() << std::ifstream(folder + "/host.log").rdbuf()).str();
  program.library = folder + "/kernel.so";
  return built;
}

}  // namespace

extern "C" {

Status nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, SUCCESS; }
Status nvrtcGetNumSupportedArchs(int* count) { return *count = architectures().size(), SUCCESS; }
Status nvrtcGetSupportedArchs(int* all) {
  for (int architecture : architectures()) *all++ = architecture;
  return SUCCESS;
}

Status nvrtcCreateProgram(Program** program, const char* source, const char* name, int count,
                          const char** headers, const char** names) {
  return *program =
             new Program{
                 source, name, "", "", "", {names, names + count}, {headers, headers + count}},
         SUCCESS;
}

Status nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
Status nvrtcAddNameExpression(Program* program, const char* expression) {
  return program->expression = expression, SUCCESS;
}

Status nvrtcCompileProgram(Program* program, int count, const char** options) {
  static const std::vector<void*> libraries = open_real_nvrtcs();
  disturb_the_locale();
  for (const std::string& option : std::vector<std::string>(options, options + count)) {
    if (option.rfind("-D", 0) == 0) program->definitions += " " + option;
    if (option.rfind("--gpu-architecture=", 0) == 0)
      program->target = option.substr(option.find('=') + 1);
  }
  const bool is_new = uses_a_new_name(*program);
  for (void* library : libraries)
    if ((is_new || library == libraries.back()) &&
        !real_nvrtc_accepts(library, *program, {options, options + count}))
      return COMPILATION_FAILED;
  return host_compiler_accepts(*program) ? SUCCESS : COMPILATION_FAILED;
}

Status nvrtcGetLoweredName(Program*, const char*, const char** name) {
  return *name = "entry", SUCCESS;
}
Status nvrtcGetCUBINSize(Program* program, size_t* size) {
  return *size = program->cubin().size() + 1, SUCCESS;
}
Status nvrtcGetCUBIN(Program* program, char* cubin) {
  return std::strcpy(cubin, program->cubin().c_str()), SUCCESS;
}
Status nvrtcGetPTXSize(Program* program, size_t* size) {
  return *size = program->image().size() + 1, SUCCESS;
}
Status nvrtcGetPTX(Program* program, char* ptx) {
  return std::strcpy(ptx, program->image().c_str()), SUCCESS;
}
Status nvrtcGetProgramLogSize(Program* program, size_t* size) {
  return *size = program->log.size() + 1, SUCCESS;
}
Status nvrtcGetProgramLog(Program* program, char* log) {
  return std::strcpy(log, program->log.c_str()), SUCCESS;
}

}  // extern "C"
