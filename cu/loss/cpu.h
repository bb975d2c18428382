#pragma once

void loss_twin(const void *args); /* LossArgs */
