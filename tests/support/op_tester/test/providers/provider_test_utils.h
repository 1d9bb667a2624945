// A stand-in for the part of onnxruntime's OpTester that an exported case uses. It declares, and runs nothing.
#pragma once
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace onnxruntime {
struct MLFloat16 { static MLFloat16 FromBits(uint16_t bits); };
struct BFloat16 { static BFloat16 FromBits(uint16_t bits); };
namespace test {
struct OpTester {
  using Shape = std::vector<int64_t>;
  OpTester(const char* op, int opset, const char* domain);
  template <class T> void AddAttribute(std::string name, T value);
  template <class T> void AddInput(const char* name, const Shape&, std::initializer_list<T>, bool constant = false);
  template <class T> void AddOutput(const char* name, const Shape&, std::initializer_list<T>);
  template <class T> void AddOptionalInputEdge();
  template <class T> void AddOptionalOutputEdge();
  void AddShapeToTensorData(bool add);
  void SetOutputAbsErr(const char* name, float error);
  void SetOutputRelErr(const char* name, float error);
  void Run();
};
}  // namespace test
}  // namespace onnxruntime
