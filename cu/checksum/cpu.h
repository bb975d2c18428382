#pragma once

void checksum_twin(const void *args);
