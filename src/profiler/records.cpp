#include "profiler/records.h"

#include <bit>

#include "core/allocator.h"

namespace wherry::profiler {
namespace {

enum class AttrKind : uint8_t { Bool, Int, Dims, DType, Real, Random };

void put_dims(Packer& out, const Dims& dims) {
  out.put(dims.size());
  for (const int64_t size : dims) out.put(size);
}

Dims get_dims(Unpacker& in) {
  Dims dims;
  for (int64_t left = in.get(); left > 0; --left) dims.push_back(in.get());
  return dims;
}

Name get_name(Unpacker& in) { return {in.get<uint32_t>()}; }

void put_tensors(Packer& out, std::span<const View> tensors) {
  tensors = tensors.first(std::min(tensors.size(), kMaxListedTensors));
  out.put(tensors.size());
  for (const View& tensor : tensors) {
    out.put(tensor.present, tensor.dtype);
    put_dims(out, tensor.shape);
  }
}

void get_tensors(Unpacker& in, std::vector<TensorType>& tensors) {
  tensors.resize(in.get<size_t>());
  for (TensorType& tensor : tensors) tensor = {in.get<bool>(), in.get<DType>(), get_dims(in)};
}

struct AttrPacker {
  Packer& out;

  void operator()(bool value) const { out.put(AttrKind::Bool, value); }
  void operator()(int64_t value) const { out.put(AttrKind::Int, value); }
  void operator()(DType value) const { out.put(AttrKind::DType, value); }
  void operator()(double value) const { out.put(AttrKind::Real, std::bit_cast<uint64_t>(value)); }
  void operator()(Random value) const { out.put(AttrKind::Random, value.seed, value.offset); }
  void operator()(const Dims& value) const {
    out.put(AttrKind::Dims);
    put_dims(out, value);
  }
  void operator()(const Scalar& value) const {
    if (is_floating(value.dtype())) return (*this)(value.as<double>());
    if (value.dtype() == DType::Bool) return (*this)(value.as<bool>());
    (*this)(value.as<int64_t>());
  }
};

Attr get_attr(Unpacker& in) {
  switch (in.get<AttrKind>()) {
    case AttrKind::Bool:
      return in.get<bool>();
    case AttrKind::Int:
      return in.get();
    case AttrKind::Dims:
      return get_dims(in);
    case AttrKind::DType:
      return in.get<DType>();
    case AttrKind::Real:
      return std::bit_cast<double>(in.get<uint64_t>());
    case AttrKind::Random:
      break;
  }
  return Random{in.get<uint64_t>(), in.get<uint64_t>()};
}

}  // namespace

void pack(Packer& out, const trace::OpEvent& event, int64_t zero, bool with_shapes) {
  const Origin& origin = event.origin;
  out.put(Kind::Op, event.op.id, origin.source.id, origin.module.id, origin.phase, origin.tape);
  out.put(event.begin - zero, event.inferred - event.begin, event.started - event.inferred,
          event.end - event.started, event.flops, event.node + 1, event.recomputed);
  if (!with_shapes) return out.put(0, 0, 0);
  put_tensors(out, event.inputs);
  put_tensors(out, event.outputs);
  out.put(event.attrs.size());
  for (const Attr& attr : event.attrs) std::visit(AttrPacker{out}, attr);
}

void unpack_op(Unpacker& in, OpRecord& record) {
  record.op = get_name(in);
  record.origin = {.source = get_name(in),
                   .module = get_name(in),
                   .phase = in.get<Phase>(),
                   .tape = in.get<uint64_t>()};
  record.begin = in.get();
  record.inferred = record.begin + in.get();
  record.started = record.inferred + in.get();
  record.end = record.started + in.get();
  record.flops = in.get();
  record.node = in.get() - 1;
  record.recomputed = in.get<bool>();
  get_tensors(in, record.inputs);
  get_tensors(in, record.outputs);
  record.attrs.resize(in.get<size_t>());
  for (Attr& attr : record.attrs) attr = get_attr(in);
}

void pack(Packer& out, const SpanRecord& span) {
  out.put(Kind::Span);
  for (const std::string_view text : {span.name, span.category, span.type}) out.put_text(text);
  out.put(span.begin, span.end);
}

SpanRecord unpack_span(Unpacker& in) {
  return {in.get_text(), in.get_text(), in.get_text(), in.get(), in.get()};
}

void pack(Packer& out, Kind kind, int64_t time, int64_t thread, const trace::Region& region) {
  out.put(kind, time, thread, region.id);
  if (kind != Kind::Renamed) out.put(memory::allocated(), memory::reserved(), region.bytes);
  if (kind == Kind::Freed) return;
  const Identity& who = region.identity;
  out.put(who.op.id, who.source.id, who.module.id, who.saved_for.id, who.role);
  if (kind == Kind::Renamed) return;
  out.put(region.arena_offset + 1, region.dtype);
  put_dims(out, region.shape);
}

MemoryRecord unpack_memory(Unpacker& in, Kind kind) {
  MemoryRecord record{.kind = kind, .time = in.get(), .thread = in.get()};
  trace::Region& region = record.region;
  region.id = in.get<uint64_t>();
  if (kind != Kind::Renamed) {
    record.allocated = in.get();
    record.reserved = in.get();
    region.bytes = in.get();
  }
  if (kind == Kind::Freed) return record;
  region.identity = {get_name(in), get_name(in), get_name(in), get_name(in), in.get<Role>()};
  if (kind == Kind::Renamed) return record;
  region.arena_offset = in.get() - 1;
  region.dtype = in.get<DType>();
  region.shape = get_dims(in);
  return record;
}

}  // namespace wherry::profiler
