// A stand-in for the few names of gtest that an exported case uses. It only serves to check syntax and types.
#pragma once
namespace testing {
inline int ExitedWithCode(int code) { return code; }
}
#define TEST(suite, name) void suite##_##name()
#define EXPECT_EXIT(statement, predicate, pattern) (statement, (void)(predicate), (void)(pattern))
