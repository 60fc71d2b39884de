#include "frontend/command/npy.h"

#include <gmock/gmock.h>
#include <tilepp/error.h>

#include <cstring>
#include <numeric>

#include "frontend/command/numbers.h"
#include "frontend/files.h"

namespace tilepp::frontend {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string fixture(const std::string& name) { return read_file(TILEPP_SOURCE_DIR "/tests/frontend/arrays/" + name); }

template <class E>
std::vector<E> elements_of(const Array& array) {
  std::vector<E> values(array.bytes.size() / sizeof(E));
  std::memcpy(values.data(), array.bytes.data(), array.bytes.size());
  return values;
}

std::string objection(const std::string& file, DType dtype = f32) {
  try {
    parse_npy(file, dtype, "x.npy");
  } catch (const Error& error) {
    return error.message();
  }
  return "accepted";
}

TEST(Npy, EveryFormOfOneArrayReadsTheSame) {
  std::vector<int> counting(24);
  std::iota(counting.begin(), counting.end(), 0);
  for (const std::string name : {"int64", "float64", "float32", "float16", "longdouble", "uint8", "big_endian",
                                 "fortran", "fortran_big_endian", "version2", "version3"}) {
    SCOPED_TRACE(name);
    const Array integers = parse_npy(fixture(name + ".npy"), i32, name);
    EXPECT_THAT(integers.shape, ElementsAre(2, 3, 4));
    EXPECT_EQ(elements_of<int>(integers), counting);
    EXPECT_EQ(format_npy(parse_npy(fixture(name + ".npy"), f32, name)), fixture("float32.npy"));
  }
}

TEST(Npy, WritesWhatNumPyWrites) {
  for (const auto& [name, dtype] : {std::pair("int64.npy", i64),
                                    {"float16.npy", f16},
                                    {"uint8.npy", u8},
                                    {"bool.npy", boolean},
                                    {"scalar.npy", f32},
                                    {"empty.npy", f32}})
    EXPECT_EQ(format_npy(parse_npy(fixture(name), dtype, name)), fixture(name)) << name;
  EXPECT_EQ(format_npy(parse_npy(fixture("int64.npy"), bf16, "")), fixture("float32.npy"));
}

TEST(Npy, PacksAndUnpacksFourBitElements) {
  const Array flags = parse_npy(fixture("bool.npy"), u4, "");
  const Array bytes = parse_npy(fixture("bool.npy"), u8, "");
  EXPECT_EQ(flags.bytes.size(), (bytes.bytes.size() + 1) / 2);
  EXPECT_EQ(format_npy(flags), format_npy(bytes));
  EXPECT_THAT(objection(fixture("uint8.npy"), i4), HasSubstr("holds 8 at [0, 2, 0], which does not fit i4"));
}

TEST(Npy, ReadsScalarsAndEmptyArrays) {
  const Array scalar = parse_npy(fixture("scalar.npy"), f64, "");
  EXPECT_TRUE(scalar.shape.empty());
  EXPECT_THAT(elements_of<double>(scalar), ElementsAre(2.5));
  const Array empty = parse_npy(fixture("empty.npy"), i32, "");
  EXPECT_THAT(empty.shape, ElementsAre(0, 3));
  EXPECT_TRUE(empty.bytes.empty());
}

TEST(Npy, RefusesValuesThatAnIntegerCannotHold) {
  EXPECT_THAT(objection(fixture("extremes.npy"), i32), HasSubstr("holds 2147483648 at [1, 0], which does not fit i32"));
  EXPECT_THAT(objection(fixture("extremes.npy"), u64), HasSubstr("holds -1 at [0, 1], which does not fit u64"));
  EXPECT_THAT(objection(fixture("fractions.npy"), i64), HasSubstr("holds 2.5 at [1]"));
  EXPECT_THAT(objection(fixture("uint8.npy"), boolean), HasSubstr("holds 2 at [0, 0, 2]"));
}

TEST(Npy, NamesWhatIsUnsuitable) {
  EXPECT_THAT(objection(fixture("complex.npy")), HasSubstr("x.npy holds complex numbers"));
  EXPECT_THAT(objection(fixture("strings.npy")), HasSubstr("holds strings"));
  EXPECT_THAT(objection(fixture("objects.npy")), HasSubstr("holds Python objects"));
  EXPECT_THAT(objection(fixture("records.npy")), HasSubstr("structured dtype"));
  EXPECT_THAT(objection(fixture("archive.npz")), HasSubstr("is an .npz archive"));
  EXPECT_THAT(objection("1,2,3\n4,5,6\n"), HasSubstr("is not an .npy file"));
  EXPECT_THAT(objection(""), HasSubstr("is empty"));
  EXPECT_THAT(objection(fixture("float32.npy").replace(6, 1, "\x04")), HasSubstr("format version 4"));
}

TEST(Npy, EveryTruncationIsReported) {
  const std::string file = fixture("float32.npy");
  for (size_t length = 1; length < file.size(); ++length)
    EXPECT_THAT(objection(file.substr(0, length)), HasSubstr("is truncated")) << length;
  EXPECT_THAT(objection(file.substr(0, file.size() - 6)), HasSubstr("(2, 3, 4) needs 96 bytes of data, and it has 90"));
}

TEST(Npy, DamagedHeadersAreReported) {
  const auto with = [](std::string_view from, std::string_view to) {
    std::string file = fixture("float32.npy");
    return objection(file.replace(file.find(from), to.size(), to));
  };
  EXPECT_THAT(with("(2, 3", "(2,-3"), HasSubstr("expected an extent"));
  EXPECT_THAT(with("'shape'", "'shapo'"), HasSubstr("damaged header"));
  EXPECT_THAT(with("(2, 3", "(4611686018427387904, 8), }"), HasSubstr("shape is too large"));
}

TEST(Numbers, AreReadWholeOrNotAtAll) {
  EXPECT_EQ(parse_number("-3"), ir::Scalar::from_integer(-3));
  EXPECT_EQ(parse_number("18446744073709551615"), ir::Scalar::from_integer(-1, u64));
  EXPECT_EQ(parse_number("+1e-6"), ir::Scalar::from_double(1e-6, f64));
  EXPECT_EQ(parse_number("true"), ir::Scalar::from_integer(1, boolean));
  for (const char* text : {"", "1,5", "3 ", "0.5x", "1e999"}) EXPECT_FALSE(parse_number(text)) << text;
}

}  // namespace
}  // namespace tilepp::frontend
