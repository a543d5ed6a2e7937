//! The elements of the arrays that CANN's batch calls take.

use super::enums;
use crate::base::bytes::little_endian;
use crate::catalog::call::decode_plain;
use crate::catalog::{Element, Type};
use crate::model::record::{Direction, Value};

pub const HCCL_ITEM: Element = Element { spelling: "hccl_item", bytes: 32, decode: hccl_item };
pub const ACL_COPY_ATTRIBUTE: Element = Element {
    spelling: "acl_copy_attribute",
    bytes: 32,
    decode: |bytes| Some(Value::Text(acl_batch_direction(bytes).name().into())),
};

fn hccl_item(bytes: &[u8]) -> Option<Value> {
    let item = HcclItem::read(bytes)?;
    Some(Value::List(vec![
        Value::Text(if item.is_send { "send" } else { "receive" }.into()),
        Value::Unsigned(item.count),
        decode_plain(Type::Enum(&enums::HCCL_TYPE), &item.data_type.to_le_bytes())?,
        Value::Unsigned(item.peer.into()),
    ]))
}

/// One send or receive of `HcclBatchSendRecv`.
pub struct HcclItem {
    pub is_send: bool,
    pub count: u64,
    pub data_type: u32,
    pub peer: u32,
}

impl HcclItem {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            is_send: little_endian(bytes, 0, 4)? == 0,
            count: little_endian(bytes, 16, 8)?,
            data_type: little_endian(bytes, 24, 4)? as u32,
            peer: little_endian(bytes, 28, 4)? as u32,
        })
    }

    pub fn bytes(&self) -> Option<u64> {
        self.count.checked_mul(enums::HCCL_TYPE.element_bytes(self.data_type)?)
    }
}

/// The direction in an attribute of `aclrtMemcpyBatch`, which has a location for each side.
pub fn acl_batch_direction(attribute: &[u8]) -> Direction {
    let on_device =
        |offset| enums::ACL_LOCATION.on_device(little_endian(attribute, offset, 4)? as u32);
    Direction::between(on_device(12), on_device(4))
}
