// The keys that make rows of an array's items: `each` and `children`. They share `columns` and the
// kinds of name with the rest of a table's config.
#pragma once

#include <string>

#include "sinks/table/config.h"

namespace oncesink::table {

// `store` must outlive what these parse.
config::Type<std::string> ColumnName(const StoreRules& store);
config::Type<TableTemplate> TableType(const StoreRules& store);

void DeclareColumns(config::Options& options, TableConfig& t);
void DeclareItems(config::Options& options, TableConfig& t);
void CheckItems(const config::Options& options, const TableConfig& t);
// Makes the selectors pick from items, and gives the children what they inherit. Call it once.
void CompleteItems(TableConfig& t);

// Returns the reference's table of a child's keys.
std::string ChildMarkdown(const StoreRules& store);

}  // namespace oncesink::table
