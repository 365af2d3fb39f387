from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Record(_message.Message):
    __slots__ = ("key", "value", "redelivered")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    REDELIVERED_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    value: bytes
    redelivered: bool
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., redelivered: bool = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("first", "end")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    first: int
    end: int
    def __init__(self, first: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class ProduceRequest(_message.Message):
    __slots__ = ("exchange", "records")
    EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    exchange: str
    records: _containers.RepeatedCompositeFieldContainer[Record]
    def __init__(self, exchange: _Optional[str] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ...) -> None: ...

class ProduceResponse(_message.Message):
    __slots__ = ("acknowledged", "limit", "window")
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    acknowledged: _containers.RepeatedCompositeFieldContainer[Range]
    limit: int
    window: int
    def __init__(self, acknowledged: _Optional[_Iterable[_Union[Range, _Mapping]]] = ..., limit: _Optional[int] = ..., window: _Optional[int] = ...) -> None: ...

class ConsumeRequest(_message.Message):
    __slots__ = ("exchange", "subtask", "token", "limit", "acknowledged")
    EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    SUBTASK_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    exchange: str
    subtask: int
    token: str
    limit: int
    acknowledged: _containers.RepeatedCompositeFieldContainer[Range]
    def __init__(self, exchange: _Optional[str] = ..., subtask: _Optional[int] = ..., token: _Optional[str] = ..., limit: _Optional[int] = ..., acknowledged: _Optional[_Iterable[_Union[Range, _Mapping]]] = ...) -> None: ...

class ConsumeResponse(_message.Message):
    __slots__ = ("place", "records")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    place: Place
    records: _containers.RepeatedCompositeFieldContainer[Record]
    def __init__(self, place: _Optional[_Union[Place, _Mapping]] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ...) -> None: ...

class Place(_message.Message):
    __slots__ = ("subtask", "node", "bound")
    SUBTASK_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    BOUND_FIELD_NUMBER: _ClassVar[int]
    subtask: int
    node: str
    bound: bool
    def __init__(self, subtask: _Optional[int] = ..., node: _Optional[str] = ..., bound: bool = ...) -> None: ...
