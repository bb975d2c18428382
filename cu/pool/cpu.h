#pragma once

void pool_forward_twin(const void *args);  /* PoolArgs */
void pool_backward_twin(const void *args); /* PoolArgs */
