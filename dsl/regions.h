#pragma once

// Regions and elements as the operands of statements.

#include "dsl/trace.h"

namespace tilepp::dsl {

/// A handle for a buffer that lives from `position` to the end of its frame.
Region whole_region(const ir::Buffer& buffer, const std::shared_ptr<Position>& position, bool is_input = false);
/// A handle for `view`, which is made from the view of `base` at the current position.
Region derived_region(Trace& trace, const RegionNode& base, ir::View view, const Location& where);

/// Widens the indices.
ir::Element element_at(const ir::View& view, std::vector<ir::Expr> indices);

// These check the handle and the access, and count as its use.
ir::View source_view(Trace& trace, const Region& region, const Location& where);
ir::View destination_view(Trace& trace, const Region& region, const Location& where);
ir::Element source_element(Trace& trace, const Element& element, const Location& where);
ir::Element destination_element(Trace& trace, const Element& element, const Location& where);

/// The region itself; or, for an element, the region that starts there and has `shape` on its last axes.
Region region_from(Trace& trace, const RegionOrStart& operand, const std::vector<ir::Expr>& shape,
                   const Location& where);

/// `dim` as an axis of `view`; a negative one counts from the end.
int axis_of(const ir::View& view, int dim, const Location& where);

/// The condition under which the shapes are equal.
ir::Expr shapes_equal(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
void check_same_shape(Trace& trace, std::string_view operation, const ir::View& a, const ir::View& b,
                      const Location& where);
/// Refuses `indices` whose dtype cannot hold each index along `axis` of `source`.
void check_index_range(Trace& trace, std::string_view operation, const ir::View& source, int axis,
                       const ir::View& indices, const Location& where);
/// Refuses a destination whose dtype is storage-only, for an operation that accumulates.
void expect_accumulator(std::string_view operation, const ir::View& destination, const Location& where);
/// Whether `extent` is plainly never below 0.
bool is_size(Trace& trace, const ir::Expr& extent);
/// Refuses a shape with an extent below 0, or too many bytes to count. `view` is as for `Trace::check`.
void check_shape(Trace& trace, const std::vector<ir::Expr>& shape, std::string_view name, const Location& where,
                 const ir::View& view = {});

}  // namespace tilepp::dsl
